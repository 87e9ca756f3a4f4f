"""Types, variables, Ops and the graphs that they form."""
