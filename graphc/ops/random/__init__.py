"""Random numbers. A draw is a pure function of a small state and of the position of each element."""
