"""Every decision about a source: which columns are dimensions, which rows are which cells, and their classes."""
