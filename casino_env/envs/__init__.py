"""The environments: one game for PettingZoo, and many at once for speed."""
