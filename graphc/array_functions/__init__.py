"""NumPy's functions for variables: what `np.dot(m, x)` and `np.exp(x)` call.

Each has NumPy's name, signature, result dtype and meaning, and is a composition of graphc's Ops. Importing a
family's module enters its functions in `table.FUNCTIONS`. `dispatch` imports them all.
"""
