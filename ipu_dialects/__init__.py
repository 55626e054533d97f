"""The graph, mid, low and target dialects, and the layout algebra. Internal."""
