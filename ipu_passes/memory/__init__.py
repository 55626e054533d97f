"""Tile memory: when buffers are live, what they ask for, and where they go. Internal."""
