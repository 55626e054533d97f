"""The front ends, each of which turns one kind of model into graph IR. Internal."""
