"""Operations on each element: the Op, the tables of functions, and their stable forms."""
