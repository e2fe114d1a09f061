"""What varied, by name, and what drove it."""
