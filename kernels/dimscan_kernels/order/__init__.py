"""From the values of a column to its order. Only these stages depend on the type of the values."""
