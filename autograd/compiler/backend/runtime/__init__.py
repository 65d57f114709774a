"""The native code that calls a program's kernels, and the threads that help it."""
