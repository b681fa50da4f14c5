"""Small games solved exactly: their trees, equilibria and best responses."""
