"""A file for each metric, named after it, with a `measure` of the same name."""
