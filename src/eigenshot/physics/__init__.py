"""Optical densities in, physical quantities out."""
