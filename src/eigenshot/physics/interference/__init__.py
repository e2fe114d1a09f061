"""Reading an interferometer: its ports, their populations, the phase and the best timing."""
