"""Separation of sources that arrive with delays and echoes."""
