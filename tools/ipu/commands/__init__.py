"""One module per sub-command of `ipu`. Internal."""
