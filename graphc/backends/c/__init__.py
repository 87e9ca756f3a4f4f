"""The C backend: kernels are printed as vector C, and a fixed runtime interprets the program around them."""
