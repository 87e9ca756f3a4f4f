"""Logic that only Theano's programs need. No layer of the compiler imports it."""
