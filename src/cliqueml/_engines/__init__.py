"""Ways to get a model's outputs at the replaced values. `registry.py` lists them in order."""
