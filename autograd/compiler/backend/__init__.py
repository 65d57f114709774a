"""From a program's steps to machine code."""
