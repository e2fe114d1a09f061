"""The ICA methods, one a file. Each takes whitened data and returns an Unmixing."""
