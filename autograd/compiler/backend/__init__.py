"""From a program's steps to machine code. executable.py takes a program through these, in order:

rules/      rewrite steps, such as a convolution as products, until each has a role (operations.py)
planning/   fuses steps into loops and tiles, and lowers them to tasks on views of buffers (memory.py)
kernels/    writes each task's kernel for LLVM; a step with no role of its own is left to fallback.py
runtime/    runs the tasks
"""
