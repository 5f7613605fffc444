"""The `head-landmarks` command: a thin caller of the core and the training package."""
