"""Turns moves into transfers, local copies and fills. Internal."""
