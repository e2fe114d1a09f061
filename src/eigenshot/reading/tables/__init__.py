"""The parameters of the shots, from logs and file names."""
