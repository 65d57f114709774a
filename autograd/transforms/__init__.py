"""Functions of functions: `grad` and its relatives, and operations that users declare."""
