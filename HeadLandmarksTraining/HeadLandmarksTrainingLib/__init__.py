"""The training panel and its logic."""
