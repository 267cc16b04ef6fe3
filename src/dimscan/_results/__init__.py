"""Labelled results and how they are stored."""
