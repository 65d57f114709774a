"""Rewrites that put steps in the forms that kernels exist for. expansions.py applies them."""
