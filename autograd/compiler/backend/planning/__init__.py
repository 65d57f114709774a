"""Which steps share a loop or a tile, and where their values go. lowering.py makes the tasks."""
