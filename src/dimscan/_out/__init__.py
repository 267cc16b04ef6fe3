"""Output folders: their tables and figures, and the finished results that a rerun or another job finds there."""
