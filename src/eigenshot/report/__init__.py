"""Results in, pages and figures out."""
