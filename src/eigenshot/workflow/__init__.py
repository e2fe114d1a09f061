"""The public verbs, the recipe, and saving and opening results."""
