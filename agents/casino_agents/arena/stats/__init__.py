"""Win rates, margins and ratings, with their intervals."""
