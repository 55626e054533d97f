"""Questions about profiles: where the wall time went, how two runs differ, and how a card differs from our laws."""
