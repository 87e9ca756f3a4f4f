"""The C backend: kernels are printed as vector C, and one fixed runtime interprets the program around them."""
