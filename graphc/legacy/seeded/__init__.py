"""Random streams that give Theano's very numbers for a seed. Only the alias uses them."""
