"""`jit`: traces a function to a flat program, and runs that as native code.

function.py is what users hold; programs.py decides when to trace and compile; recording.py traces one call.
guards.py and state.py keep a program true to Python's state, and outside.py refuses what they cannot follow.
backend/ turns a program into kernels, and calling.py calls them.
"""

from ..program.tracing import JitError
from .function import jit

__all__ = ["JitError", "jit"]
