"""The one input layer: matrices, labels and their containers, validated and encoded."""
