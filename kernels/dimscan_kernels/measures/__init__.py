"""A file for each metric, with a kernel of the same name that fills in `scores[column, class]`.

A measure sees ranks and never values: the class's `Members` and the column's `Ranking`. Its score must lie from 0 to 1.
"""
