"""File formats, each read through its own library."""
