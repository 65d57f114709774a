"""Writers of machine code, one for each kind of task, on the vectors of ir.py."""
