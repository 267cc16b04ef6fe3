"""Upward and downward passes over a flattened probabilistic circuit."""
