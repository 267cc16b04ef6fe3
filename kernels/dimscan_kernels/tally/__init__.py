"""From the order of a column to what each class has in it."""
