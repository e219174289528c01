"""Models with curves. They choose their own terms, so they are fitted from the rows and not from summaries."""
