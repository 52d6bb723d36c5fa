"""Tables and models in files, as people save them."""
