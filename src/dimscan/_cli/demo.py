"""`dimscan demo`."""

from argparse import Namespace

from .._score import score
from ..datasets import simulate
from .report import print_scores


def run(_: Namespace) -> int:
    print_scores("A simulated latent space, in which dimension c marks type c", score(*simulate(100_000), chance=True))
    print("\nNow try your own: dimscan score FILE.h5ad --embedding X_pca --labels cell_type")
    return 0
