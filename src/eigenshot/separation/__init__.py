"""Matrices in, decompositions out. Nothing here knows of atoms or files."""
