"""Where the clouds are, and their number, centre and widths."""
