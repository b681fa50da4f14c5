"""One game as Python objects, on top of the compiled rules.

Begin with `game.py`, which has `Game` and `View`. `situation.py` has the public facts that they
share, and `move.py` has `Move` and `Build`. Every question of legality goes through `engine.py`.
"""
