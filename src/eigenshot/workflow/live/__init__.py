"""Analysis of shots as they are taken."""
