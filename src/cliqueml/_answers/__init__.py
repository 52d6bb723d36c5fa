"""One folder for each kind of answer."""
