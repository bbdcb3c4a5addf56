"""Rewrites that are applied as each expression is made."""
