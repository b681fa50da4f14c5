"""A tournament's tables, charts and page."""
