"""`dimscan.explain`: a model of the classes, and the evidence of each dimension under it."""
