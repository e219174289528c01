"""HTTP itself: connections, request bodies and replies."""
