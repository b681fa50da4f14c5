"""Data sets of decisions, as Parquet files.

`sources` gives the games, `rows` turns them into a table, and `writing` streams such tables to a
file. `columns` defines the format, and `reading` checks a file and loads it for training.
"""

from casino_agents.common import require_extra

require_extra("pyarrow", "data")
