"""Pictures and formulas of a recorded graph."""
