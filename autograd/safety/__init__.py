"""What keeps a gradient right or refused. The chain rule itself needs none of it."""
