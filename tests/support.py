"""Assertions and helpers that several test modules share."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from dimscan import reference
from dimscan._core.metrics import METRICS

FIXTURES = Path(__file__).parent / "fixtures"
FUNCTIONS = {
    "SMI": "discrete_scaled_mutual_info_score",
    "SPN": "nn_alignment_score",
    "BMMI": "binary_maximum_mutual_information_score",
    "ASC": "spearman_correlation_score",
}


def close(actual, expected, tolerance=1e-12):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def same_scores(actual, expected):
    assert actual.metrics == expected.metrics
    assert actual.n_cells == expected.n_cells
    for metric in expected.metrics:
        close(actual[metric], expected[metric])
    if "BMMI" in expected:
        close(actual.thresholds, expected.thresholds, 0)


def matches_reference(scores, x, labels=None, one_hot=None):
    """Also checks that each threshold makes a split that is as good as BMMI says."""
    for name in scores.metrics:
        extra = {key: scores.parameters[key] for key in ("n_bins", "binning") if METRICS[name].needs_bins}
        close(scores[name], getattr(reference, METRICS[name].reference)(x, labels, one_hot, **extra))
    x = np.asarray(x)
    for (j, c), threshold in np.ndenumerate(scores.thresholds.to_numpy()[:3, :3]):
        if not np.isnan(scores["BMMI"].iloc[j, c]):
            above = x[:, j] > (threshold if isinstance(threshold, int) else float(threshold))
            close(
                reference.binary_maximum_mutual_information_score(above, labels, one_hot)[0, c],
                scores["BMMI"].iloc[j, c],
            )


def identical(actual, expected):
    for metric in expected.metrics:
        pd.testing.assert_frame_equal(actual[metric], expected[metric], check_exact=True)
    pd.testing.assert_frame_equal(actual.thresholds, expected.thresholds, check_exact=True)
    pd.testing.assert_frame_equal(actual.directions, expected.directions)
    for name in ("metrics", "n_cells", "n_unlabelled", "parameters"):
        assert getattr(actual, name) == getattr(expected, name)


def same_uncertainty(actual, expected):
    same_scores(actual, expected)
    close(actual.estimates(), expected.estimates())
    for metric in expected.metrics:
        close(actual.standard_errors(metric), expected.standard_errors(metric))
        close(*(own.matches(metric).select_dtypes(float) for own in (actual, expected)))


def same_factors(actual, expected):
    for table in ("MI", "R2", "Spearman", "explained"):
        close(actual[table], expected[table])
    pd.testing.assert_frame_equal(actual.dimensions(), expected.dimensions(), rtol=1e-9)
    pd.testing.assert_frame_equal(actual.factors, expected.factors)


def run_python(code, *arguments, timeout=300, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def peak_memory(call):
    """(result, bytes allocated at the peak). The first call keeps compilation and imports out of the count."""
    call()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
