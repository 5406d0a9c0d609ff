"""`sweep`: searches a recipe's settings, and selects by validation."""
