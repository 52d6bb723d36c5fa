"""A prediction as parts that add up."""
