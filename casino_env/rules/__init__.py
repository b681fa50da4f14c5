"""The one implementation of the rules: compiled kernels over 64-bit sets of cards.

`options` has the variants, `state` the record of one game, `legality` decides which moves are
legal, and `play` makes and scores them. `hidden` samples the cards that a seat can't see. They
build on `cards`, `actions`, `groups` and `rng`.
"""
