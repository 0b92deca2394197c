"""Graph to steps, with a rule for each kind of node. `rules` lists them."""
