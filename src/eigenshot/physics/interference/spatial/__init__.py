"""Interferometers whose phase lies in fringes across the cloud."""
