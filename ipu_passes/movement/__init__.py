"""Turns moves into transfers, local copies and fills, and prices them. The planner and mid-to-low share it."""
