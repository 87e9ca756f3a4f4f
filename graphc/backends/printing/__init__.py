"""What the C and CUDA printers share."""
