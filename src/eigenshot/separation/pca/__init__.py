"""Principal components, the count of sources, and whitening."""
