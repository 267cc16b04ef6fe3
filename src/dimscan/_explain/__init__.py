"""`dimscan.explain`: a Gaussian model of each class, and the evidence of each dimension under it."""
