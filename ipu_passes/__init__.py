"""The pass manager and the passes of each stage. Internal."""
