"""Tournaments between agents, their statistics, and the fixed benchmark."""
