"""Read a fitted model's parameters into the forms that the engines take."""
