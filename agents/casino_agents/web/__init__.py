"""Playing against agents, in a browser or the terminal, and watching recorded games.

A `series.Series` holds the `match.Match`es that a person plays in a row, and `server` or `terminal`
shows them. `replay` writes a game as one page. `summaries` has the lists of moves and the score
sheets that all three show.
"""
