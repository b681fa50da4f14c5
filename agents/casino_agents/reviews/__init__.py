"""Reviews: what each move of some games cost, in the eyes of a judge.

`review.py` gathers the games, `judging.py` values their moves, and `report.py` adds up the losses.
"""
