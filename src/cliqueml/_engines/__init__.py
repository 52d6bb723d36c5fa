"""Two engines behind one interface: batched prediction, and a compiled tree walk."""
