"""Linear algebra. Each function takes a matrix, or a stack of them in the last two axes."""
