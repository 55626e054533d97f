"""References, the comparison with them, and the executors of mid and low. Internal."""
