"""Containers and files, each turned into a `Source`. Nothing here guesses what a column is for."""
