"""What makes eager mode quick. It changes results by rounding at most, which the tests check."""
