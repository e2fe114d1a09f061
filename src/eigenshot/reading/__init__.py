"""Files in, frames and parameters out."""
