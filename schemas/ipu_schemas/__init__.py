"""Cap'n Proto schemas, loaded once. Internal."""
