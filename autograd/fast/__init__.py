"""What makes eager mode quick. It changes no result, and the tests compare it with the plain way."""
