"""Scores of dimensions against classes, from one sort per dimension."""
