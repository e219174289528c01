"""HTTP itself: connections, bodies, replies and the ASGI front."""
