"""Complex numbers.

A complex tensor is made of two real ones. An Op that is called on one builds real nodes on its parts, and
joins their results: `forms.py` has the table. So rewrites, derivatives and kernels only ever see reals.
"""
