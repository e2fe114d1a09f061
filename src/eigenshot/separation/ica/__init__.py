"""Independent components of whitened data."""
