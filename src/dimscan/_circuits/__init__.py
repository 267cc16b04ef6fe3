"""Flat probabilistic circuits, and their translation into programs for the kernels. No torch in here."""
