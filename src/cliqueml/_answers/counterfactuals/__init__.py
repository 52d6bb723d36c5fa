"""The fewest and smallest changes to a row that make the model meet a goal."""
