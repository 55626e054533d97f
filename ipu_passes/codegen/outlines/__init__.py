"""Writing a kernel's outline: the vector builder, the walks over shards, and the functions."""
