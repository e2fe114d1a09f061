"""Frames in, optical densities out: masks, fringe removal and screening."""
