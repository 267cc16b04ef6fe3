"""The result of `dimscan.score`."""

import zipfile
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._atomic import PathLike
from .._core.metrics import METRICS, strength
from .._messages import InputError, choose, listing, spelt, warn
from . import scverse
from .aggregation import (
    AGGREGATIONS,
    EVERY_AGGREGATION,
    aggregate,
    best_matching,
    dims_per_class,
    exclusive_matching_score,
    read_choices,
    summary_names,
    without_noise,
)
from .archive import decode, decode_index, encode, encode_index, read_array, write_archive
from .chance import Chance
from .display import Displayed
from .estimates import EMS, LESS_CHANCE, MEANS, OVERALL, Estimate
from .scanpy_ranking import Effects, fold_changes, log_odds, store_ranking
from .uncertainty import BEST, ONE_TO_ONE, Splits, margin, mean_of_known

UNNAMED = "labels"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scores(Displayed):
    """Every dimension against every class. `scores["SMI"]` is a dimensions x classes data frame.

    Attributes
    ----------
    dims, classes : pandas.Index
    sizes : numpy.ndarray
        The cells in each class.
    n_cells, n_unlabelled : int
        The cells that were scored, and those left out for a missing or ignored label.
    parameters : dict
        The options that the scores depend on.

    Examples
    --------
    >>> scores = dimscan.score(*dimscan.datasets.simulate())
    >>> scores["SMI"].shape
    (16, 8)
    """

    matrices: dict[str, Array]
    rising: Array | None  # whether a class has the higher values
    cuts: Array | None
    dims: pd.Index
    classes: pd.Index
    sizes: Array
    n_cells: int
    n_unlabelled: int
    parameters: dict[str, Any]
    labels: Hashable = UNNAMED  # the name of the label column; files of format 1 lack this and the rest
    auroc: Array | None = None
    n_collapsed: int = 0  # dimensions with over 99% of the cells in one of SMI's bins of equal width
    chance: Chance | None = None
    splits: Splits | None = None
    others: Mapping[str, float] = field(default_factory=dict)  # summaries of the embedding from elsewhere, such as MIG

    @property
    def metrics(self) -> tuple[str, ...]:
        """Those that were computed."""
        return tuple(self.matrices)

    @property
    def n_dims(self) -> int:
        return len(self.dims)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self.dims.copy(), self.classes.copy(), dtype=values.dtype, copy=True)

    def __getitem__(self, metric: str) -> pd.DataFrame:
        return self._frame(self.matrices[choose("metric", metric, self.metrics)])

    def __contains__(self, metric: object) -> bool:
        return metric in self.matrices

    @property
    def thresholds(self) -> pd.DataFrame:
        """BMMI's best cut for each dimension and class: `x > threshold` reproduces the split."""
        if self.cuts is None:
            raise ValueError("thresholds come from BMMI with directions=True, which this was not scored with")
        return self._frame(self.cuts)

    @property
    def directions(self) -> pd.DataFrame:
        """A "+" where a class has the higher values of a dimension (AUROC of 0.5 or more), else "-"."""
        if self.rising is None:
            raise ValueError("this was scored with directions=False")
        return self._frame(np.where(self.rising, "+", "-").astype(object))

    @cached_property
    def summaries(self) -> dict[str, float]:
        return self._of_metrics | dict(self.others)

    @cached_property
    def _of_metrics(self) -> dict[str, float]:
        return {
            f"{method}-{metric}": aggregate(method, metric, matrix)
            for metric, matrix in self.matrices.items()
            for method in AGGREGATIONS
        }

    def summary(self, *, matched_on: "Scores | None" = None) -> pd.Series:
        """LMS, MSAS and MSGS of each metric, and any other scores that its comparison has.

        With `matched_on`, such as the scores of the training cells, the dimensions are chosen there and read here.
        Classes that either lacks are left out.

        Returns
        -------
        pandas.Series
            By names such as "LMS-SMI".
        """
        return pd.Series(self.summaries if matched_on is None else self._summary_matched_on(matched_on), dtype=float)

    def _summary_matched_on(self, other: "Scores") -> dict[str, float]:
        if not isinstance(other, Scores):
            raise InputError(f"matched_on must be dimscan's Scores, not {type(other).__name__}")
        dims: Any = slice(None)
        if not other.dims.equals(self.dims):
            if not (other.dims.is_unique and self.dims.is_unique and set(other.dims) == set(self.dims)):
                raise InputError(
                    f"matched_on has other dimensions: {listing(other.dims, 3)}, not {listing(self.dims, 3)}"
                )
            dims = other.dims.get_indexer(self.dims)
        classes = (
            np.arange(self.n_classes) if other.classes.equals(self.classes) else other.classes.get_indexer(self.classes)
        )
        if (classes < 0).all():
            raise InputError(f"matched_on has none of the classes {listing(self.classes, 3)}")
        found: dict[str, float] = {}
        for metric, reader in self.matrices.items():
            chooser = other.matrices[choose("metric in matched_on", metric, other.metrics)][dims][:, classes]
            both = (classes >= 0) & ~np.isnan(chooser).all(axis=0) & ~np.isnan(reader).all(axis=0)
            chooser, reader = (np.nan_to_num(strength(metric, values[:, both])) for values in (chooser, reader))
            chooser = without_noise(chooser)
            read = read_choices(chooser, best_matching(chooser), reader[None])[0] if both.any() else [np.nan] * 3
            found |= zip(summary_names([metric]), read, strict=True)
        return found

    @cached_property
    def _ranking_metrics(self) -> list[str]:
        """One extreme cell erases a score over bins of equal width, so that ranks only where there is no other."""
        uniform = self.parameters.get("binning") == "uniform"
        defined = [metric for metric in self.metrics if not np.isnan(self.summaries[f"LMS-{metric}"])]
        defined = defined or list(self.metrics)
        return [metric for metric in defined if not (uniform and METRICS[metric].needs_bins)] or defined

    @cached_property
    def _values(self) -> dict[str, float]:
        """`summaries`, and the EMS of each metric that ranks."""
        strengths = {metric: strength(metric, self.matrices[metric]) for metric in self._ranking_metrics}
        return self.summaries | {f"EMS-{metric}": exclusive_matching_score(one) for metric, one in strengths.items()}

    def _estimate(self, name: str) -> Estimate:
        if name in self.others:
            by_split = np.full(self.splits.differences.shape[-1] if self.splits else 0, np.nan)
            freedom = self.splits.freedom if self.splits else np.nan
            return Estimate((name,), self.others[name], np.nan, np.nan, np.nan, by_split, freedom)
        if name in LESS_CHANCE:
            plain = self._estimate(LESS_CHANCE[name])
            return plain if name == OVERALL and self.chance is None else plain.less_chance(self.chance)
        method, *metrics = (MEANS[name], *self._ranking_metrics) if name in MEANS else name.split("-")
        summaries = tuple(f"{method}-{metric}" for metric in metrics)
        places = list(map(self.metrics.index, metrics)), EVERY_AGGREGATION.index(method)
        value = sum(self._values[summary] for summary in summaries) / len(summaries)
        chance = float(self.chance.summaries[places].mean()) if self.chance else np.nan
        p_value = self.chance.p_value(places) if self.chance else np.nan
        if self.splits is None:
            return Estimate(summaries, value, chance, p_value, np.nan, np.empty(0), np.nan)
        held_out = float(self.splits.held_out[places].mean())
        by_split = mean_of_known(self.splits.differences[places])
        return Estimate(summaries, value, chance, p_value, held_out, by_split, self.splits.freedom)

    @property
    def overall(self) -> float:
        """The one number that ranks embeddings: EMS less its chance level, or plain EMS if chance was not scored.

        The exclusive matching score (EMS) is like LMS, but dimensions that mark a class equally well share its score.
        """
        return self._estimate(OVERALL).value

    @property
    def dims_per_class(self) -> float:
        """Among about how many dimensions a class's score is shared. It is 1 where each has a single marker."""
        counts = [dims_per_class(strength(metric, self.matrices[metric])) for metric in self._ranking_metrics]
        return float(mean_of_known(np.array(list(map(mean_of_known, counts)))))

    def estimates(self) -> pd.DataFrame:
        """A row for each summary, EMS and `overall`, with how far to trust it. What was not asked for is NaN.

        `chance` is its mean under shuffled labels, and `above_chance` the value less that. `se`, and the 95% interval
        from `low` to `high`, come from half-splits. `held_out` chooses the dimensions on one half, and reads the other.
        For a label that whole groups share, `p_value` is the share of the shuffles that score as high.

        Returns
        -------
        pandas.DataFrame
        """
        names = [*self._of_metrics, EMS, OVERALL, *self.others]
        found = [self._estimate(name) for name in names]
        value, chance, errors, held_out = np.array(
            [(one.value, one.chance, one.error, one.held_out) for one in found]
        ).T
        reach = margin(errors, self.splits.freedom) if self.splits else errors
        columns = {"value": value, "chance": chance, "above_chance": value - chance, "se": errors}
        columns |= {"low": value - reach, "high": value + reach, "held_out": held_out}
        columns["p_value"] = np.array([one.p_value for one in found])
        return pd.DataFrame(columns, pd.Index(names, name="summary"))

    def standard_errors(self, metric: str) -> pd.DataFrame:
        """Of each score, dimensions x classes.

        Returns
        -------
        pandas.DataFrame
        """
        if self.splits is None:
            raise InputError(f"standard errors come from half-splits: score with {spelt('n_splits')}, such as 20")
        return self._frame(self.splits.errors[self.metrics.index(choose("metric", metric, self.metrics))])

    def matches(self, metric: str | None = None, *, one_to_one: bool = False) -> pd.DataFrame:
        """Each class's best `dim`, with its `score`, `direction` and `auroc`, by the first metric unless one is named.

        With `one_to_one`, this is LMS's matching. A class that is unmatched or undefined has missing values.
        Where they were computed: `chance` is the mean of the class's best score under shuffled labels, `se` the score's
        standard error, and `stability` the share of the halves that choose the same dimension.

        Returns
        -------
        pandas.DataFrame
            A row per class.
        """
        metric = self.metrics[0] if metric is None else choose("metric", metric, self.metrics)
        values = self.matrices[metric]
        number = self.metrics.index(metric)
        classes = np.flatnonzero(~np.isnan(values).all(axis=0))
        strengths = without_noise(np.nan_to_num(strength(metric, values)[:, classes]))
        dims, matched = best_matching(strengths) if one_to_one else (strengths.argmax(axis=0), np.arange(len(classes)))
        classes = classes[matched]
        auroc = self.matrices.get("AUROC", self.auroc)
        rising = ~(values[dims, classes] < 0.5) if self.rising is None else self.rising[dims, classes]
        signs = np.where(rising, "+", "-") if self.rising is not None or METRICS[metric].two_sided else np.nan
        found = {
            "dim": pd.Series(self.dims[dims].tolist(), classes, dtype=object),
            "score": values[dims, classes],
            "direction": pd.Series(signs, classes, dtype=object),
            "auroc": np.nan if auroc is None else auroc[dims, classes],
        }
        if self.chance is not None:
            best = self.chance.best[number, classes]
            found["chance"] = 0.5 + np.where(rising, best, -best) / 2 if METRICS[metric].two_sided else best
        if self.splits is not None:
            found["se"] = self.splits.errors[number, dims, classes]
            found["stability"] = self.splits.stability(number, ONE_TO_ONE if one_to_one else BEST, dims, classes)
        return pd.DataFrame(found, classes).reindex(range(self.n_classes)).set_axis(self.classes)

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        arrays: dict[str, Any] = {}
        write_archive(path, "scores", [pack(self, "0", arrays)], arrays)

    def write_to(self, adata: Any, key: str = "dimscan") -> None:
        """Put the scores into an AnnData, in forms that can be written to disk.

        `uns[key]["scores"]` gets the tables `table`, `matches` and `estimates`. For each metric, `uns[f"{key}_SMI"]`
        and so on rank all dimensions for each class, for `scanpy.pl.rank_genes_groups(adata, key="dimscan_SMI")`.
        A score there is negative where the class has the lower values, and comes with the Wilcoxon test's p-value.
        """
        scverse.check_target(adata, key)
        tables = {
            "table": scverse.long_form(self.matrices, self.dims, "class", self.classes),
            "matches": self._all_matches().reset_index(names="class"),
            "estimates": self.estimates().reset_index(),
        }
        scverse.store(adata, key, "scores", tables)
        for metric in METRICS:
            adata.uns.pop(f"{key}_{metric}", None)  # it is from an earlier result
        if not (self.auroc is not None or "AUROC" in self or (self.rising is not None and "ASC" in self)):
            warn("the rankings for scanpy are left out, since they need directions: score again with directions=True")
            return
        if self.labels in adata.obs and not all(isinstance(name, str) for name in self.classes):
            warn(f"scanpy's filters and plots find no cells unless the labels in obs[{self.labels!r}] are text")
        auroc, effects = self._effects(adata)
        for metric, values in self.matrices.items():
            signed = np.where(auroc < 0.5, -1, 1) * strength(metric, values)
            store_ranking(adata, f"{key}_{metric}", self.labels, signed, effects, self.dims, self.classes)

    def _effects(self, adata: Any) -> tuple[Array, Effects]:
        """The AUROC, and the Wilcoxon rank-sum test. Only ASC knows of ties; without it the test is more cautious."""
        from scipy.special import ndtr

        auroc = self.matrices.get("AUROC", self.auroc)
        auroc_error = np.sqrt((self.n_cells + 1) / (12 * np.maximum(self.sizes * (self.n_cells - self.sizes), 1)))
        if "ASC" in self or auroc is None:
            z = self.matrices["ASC"] * np.sqrt(self.n_cells - 1)
        else:
            z = abs(auroc - 0.5) / auroc_error
        if auroc is None:  # format 1 has only the directions
            auroc = np.clip(0.5 + np.where(self.rising == 1, z, -z) * auroc_error, 0, 1)
        if folds := fold_changes(adata, self.labels, self._frame(auroc)):
            log_ratios, place = folds
            return auroc, Effects(2 * ndtr(-z), log_ratios, {"ratio_of": "expression", **place})
        return auroc, Effects(2 * ndtr(-z), log_odds(auroc), {"ratio_of": "odds"})

    def _all_matches(self) -> pd.DataFrame:
        return pd.concat([self.matches(metric).assign(metric=metric) for metric in self.metrics])

    def _summary_table(self) -> pd.DataFrame:
        values = np.reshape(list(self._of_metrics.values()), (-1, len(AGGREGATIONS)))
        return pd.DataFrame(values.T, list(AGGREGATIONS), list(self.metrics))

    def _about_chance(self) -> str:
        if self.chance is None:
            return "chance not taken off"
        p_value = self._estimate(OVERALL).p_value
        return f"{self.chance.shuffling}" + f", p = {p_value:.3f}" * (p_value > 0)

    def _display(self) -> tuple[str, list[pd.DataFrame]]:
        counts = f"{self.n_cells:,} cells, {self.n_unlabelled:,} unlabelled"
        title = f"Scores: {self.n_dims:,} dimensions x {self.n_classes:,} classes; {counts}"
        title += f"; overall {self.overall:.3f} ({self._about_chance()})"
        return title, [self._summary_table(), self.matches().rename(columns={"score": self.metrics[0]})]


def pack(scores: Scores, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Its entry in an archive's header. Its arrays are added to `arrays`."""
    arrays |= {f"{prefix}/{metric}": values for metric, values in scores.matrices.items()}
    entry = {
        "metrics": scores.metrics,
        "labels": encode(scores.labels),
        "dims": encode_index(scores.dims),
        "classes": encode_index(scores.classes),
        "class_sizes": scores.sizes.tolist(),
        "n_cells": scores.n_cells,
        "n_unlabelled": scores.n_unlabelled,
        "parameters": {name: encode(value) for name, value in scores.parameters.items()},
    }
    if scores.others:
        entry["others"] = {name: encode(value) for name, value in scores.others.items()}
    if scores.rising is None:
        entry["directions"] = False
    else:
        arrays[f"{prefix}/rising"] = scores.rising
    if scores.auroc is not None:
        arrays[f"{prefix}/aurocs"] = scores.auroc
        entry["n_collapsed"] = scores.n_collapsed
    for name, extra in (("chance", scores.chance), ("splits", scores.splits)):
        if extra is not None:
            entry[name] = extra.pack(prefix, arrays)
    if scores.cuts is not None and scores.cuts.dtype == object:
        entry["thresholds"] = encode(scores.cuts.tolist())
    elif scores.cuts is not None:
        arrays[f"{prefix}/thresholds"] = scores.cuts
    return entry


def unpack(entry: Mapping[str, Any], prefix: str, archive: zipfile.ZipFile, version: int) -> Scores:
    dims = decode_index(entry["dims"])
    classes = decode_index(entry["classes"])
    metrics = entry["metrics"]
    shape = (len(dims), len(classes))
    counts = [*entry["class_sizes"], entry["n_cells"], entry["n_unlabelled"]]
    if len(counts) != len(classes) + 2 or any(type(count) is not int or count < 0 for count in counts):
        raise InputError("its counts of cells do not fit its classes")
    if not (metrics and all(shape)):
        raise InputError("it has a result without scores")
    if unknown := [metric for metric in metrics if metric not in METRICS]:
        raise InputError(f"it has the metric {unknown[0]!r}, which this dimscan does not know. Upgrade dimscan")
    cuts = None
    directed = entry.get("directions", True)
    if "thresholds" in entry:
        cuts = np.array(decode(entry["thresholds"]), object)
        if cuts.shape != shape:
            raise InputError("its thresholds do not fit its dimensions and classes")
    elif directed and any(METRICS[metric].has_thresholds for metric in metrics):
        cuts = read_array(archive, f"{prefix}/thresholds", shape, np.float64)
    auroc_name = "aurocs" if version > 2 else "directions"
    return Scores(
        matrices={metric: read_array(archive, f"{prefix}/{metric}", shape, np.float64) for metric in metrics},
        rising=read_array(archive, f"{prefix}/rising", shape, np.bool_) if directed else None,
        cuts=cuts,
        dims=dims,
        classes=classes,
        sizes=np.array(entry["class_sizes"], np.int64),
        n_cells=entry["n_cells"],
        n_unlabelled=entry["n_unlabelled"],
        parameters={name: decode(value) for name, value in entry["parameters"].items()},
        labels=decode(entry.get("labels", UNNAMED)),
        auroc=read_array(archive, f"{prefix}/{auroc_name}", shape, np.float64) if "n_collapsed" in entry else None,
        others={name: float(decode(value)) for name, value in entry.get("others", {}).items()},
        n_collapsed=int(entry.get("n_collapsed", 0)),
        chance=Chance.unpack(entry["chance"], prefix, archive, len(metrics), len(classes), version)
        if "chance" in entry
        else None,
        splits=Splits.unpack(entry["splits"], prefix, archive, len(metrics), shape, version)
        if "splits" in entry
        else None,
    )
