"""The command line. It imports NumPy only once a command runs, so that help is quick."""
