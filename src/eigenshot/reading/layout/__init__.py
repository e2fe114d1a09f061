"""Which frame of which file belongs to which shot, and in which role."""
