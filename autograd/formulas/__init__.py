"""`derive`: the formulas of a graph and of its backward pass."""
