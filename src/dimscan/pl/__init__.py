"""Plots. Each takes optional matplotlib axes, and returns the axes that it drew on."""

from ._classes import classes, heatmaps
from ._correlations import correlations
from ._curves import curves
from ._evidence import evidence_by_class, evidence_for_cell
from ._factors import factors
from ._leaderboard import leaderboard
from ._methods import gain, methods
from ._scores import dimension, heatmap

__all__ = [
    "classes",
    "correlations",
    "curves",
    "dimension",
    "evidence_by_class",
    "evidence_for_cell",
    "factors",
    "gain",
    "heatmap",
    "heatmaps",
    "leaderboard",
    "methods",
]
