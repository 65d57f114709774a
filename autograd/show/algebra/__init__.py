"""The parts of `derive`: the engine's rules, run on formulas instead of arrays."""
