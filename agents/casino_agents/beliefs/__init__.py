"""Beliefs about the other player's hand, scored in bits between counting and the exact posterior.

`scoring.py` plays the rounds and scores each decision, and `report.py` adds the scores up.
"""
