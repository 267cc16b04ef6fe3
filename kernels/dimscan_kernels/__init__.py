"""The Numba layer of dimscan: arrays and integer codes in, arrays out. Not a public interface."""
