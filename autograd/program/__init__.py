"""A computation as a flat list of steps on plain values, and the tracing that finds it."""
