"""Reading and writing the elements that a key picks."""
