"""Exact solutions: the last deal, and small games with their equilibria and best responses."""
