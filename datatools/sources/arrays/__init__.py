"""Images that are stored as arrays: in memory, or in NumPy, HDF5 and CSV files."""
