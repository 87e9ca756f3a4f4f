"""From the stages of a block to CUDA kernels."""
