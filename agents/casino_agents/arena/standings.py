"""Names that are defined in `results.py`."""

from casino_agents.arena.results import Pair, Pairing, Provenance, all_tables, rating_cells

__all__ = ["Pair", "Pairing", "Provenance", "all_tables", "rating_cells"]
