"""What runs on a tile: kernels, runtime routines and the simulator. Internal."""
