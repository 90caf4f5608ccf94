"""Readers of bare arrays: NumPy, MATLAB and Zarr."""
