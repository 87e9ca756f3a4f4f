"""Opens the pickles that Theano itself wrote.

`lookup` gives an unpickler stand-ins for Theano's classes. Those in `objects` turn into graphc's own objects
as they receive their state, and `translation` rebuilds each node from graphc's Ops.
"""
