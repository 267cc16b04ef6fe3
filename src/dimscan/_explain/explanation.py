"""The result of `dimscan.explain`."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._atomic import PathLike
from .._messages import InputError, listing
from .._results import scverse
from .._results.archive import decode, decode_index, encode, encode_index, read_array, write_archive
from .._results.display import Displayed
from .model import ClassModel

_CLASSES_NAMED = 5
_PER_CELL = ("labels", "suggested", "rivals")
_MODEL = {
    "classes": np.int32,
    "log_weights": np.float64,
    "means": np.float64,
    "scales": np.float64,
    "octaves": np.int32,
}


def checked_rate(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"{name} must be a share of at least 0 and below 1, such as 0.1, not {value!r}")
    return float(value)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Displayed):
    """The evidence of each dimension for each cell's label, or for `target`. Cells that were left out have NaN.

    Attributes
    ----------
    values : numpy.ndarray
        Cells x dimensions or groups, in nats: how much the log-odds fall when one is left out.
    log_odds : numpy.ndarray
        Per cell: how well the embedding supports the label. `p_wrong` says whether the label is wrong.
    labels, suggested, rivals : pandas.Categorical
        Each cell's label, its most probable class, and the most probable of those that it is weighed against.
    parameters : dict
        The `groups`, `n_components` and `random_state` of the fit. `groups` names the column that was used, even if
        dimscan found it, and `n_groups` is then their number.

    Examples
    --------
    >>> dimscan.explain(*dimscan.datasets.simulate()).by_class()["type_2"].idxmax()
    'dim_2'
    """

    values: Array
    log_odds: Array
    stored_p_wrong: Array | None  # None in a file from before there was one
    labels: pd.Categorical
    suggested: pd.Categorical
    rivals: pd.Categorical
    stored_names: pd.Index  # of the cells, maybe in the compact form that they were read in
    dims: pd.Index
    target: Any  # None where each cell's own label is explained
    against: tuple[Any, ...]  # empty for all other classes
    class_means: Array
    model: ClassModel | None  # fitted to all folds; None if the user gave one
    parameters: dict[str, Any]

    @cached_property
    def cell_names(self) -> pd.Index:
        return self.stored_names.astype(str) if self.stored_names.dtype == "string" else self.stored_names

    @property
    def classes(self) -> pd.Index:
        return self.labels.categories

    @property
    def p_wrong(self) -> Array:
        """Per cell, the probability that its own label is wrong, with or without a `target`.

        It is NaN for a cell without a label, and for one whose class the other folds have too few cells of.
        """
        if self.stored_p_wrong is None:
            raise InputError("this explanation was saved by dimscan 0.2.0, which had no p_wrong: run explain again")
        return self.stored_p_wrong

    def by_class(self) -> pd.DataFrame:
        """Dimensions x classes: the mean evidence among each class's cells.

        Returns
        -------
        pandas.DataFrame
        """
        return pd.DataFrame(self.class_means.T, self.dims, self.classes, copy=True)

    def to_frame(self) -> pd.DataFrame:
        """`values`, with the names of the cells and dimensions.

        Returns
        -------
        pandas.DataFrame
        """
        return pd.DataFrame(self.values, self.cell_names, self.dims, copy=True)

    def least_supported(self, n: int = 10) -> pd.DataFrame:
        """The `n` cells with the lowest log-odds, with the dimension most against each and its suggested class.

        Returns
        -------
        pandas.DataFrame
        """
        return self._table(pd.Series(self.log_odds).dropna().nsmallest(n).index.to_numpy())

    def flagged(self, fdr: float = 0.1) -> pd.DataFrame:
        """The cells whose labels are probably wrong, surest first: the columns of `least_supported`, and `p_wrong`.

        Parameters
        ----------
        fdr
            The false discovery rate: the share of the listed cells that may be expected to have the right label.

        Returns
        -------
        pandas.DataFrame
        """
        rows = flagged_rows(self.p_wrong, checked_rate("fdr", fdr))
        return self._table(rows).assign(p_wrong=self.p_wrong[rows])

    def _table(self, rows: Array) -> pd.DataFrame:
        values = self.values[rows]
        columns = {
            "label": self.labels[rows],
            "log_odds": self.log_odds[rows],
            "dim": self.dims[values.argmin(axis=1)],
            "evidence": np.min(values, axis=1),
            "suggested": self.suggested[rows],
        }
        return pd.DataFrame(columns, self.stored_names[rows].tolist())

    def to_spflow(self) -> Any:
        """The circuit fitted to all folds, in float64. The last variable is the label's position in `classes`.

        Returns
        -------
        spflow.modules.module.Module
        """
        if self.model is None:
            raise InputError("this explanation used your own model, so there is no fitted one")
        return self.model.to_spflow()

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        arrays: dict[str, Any] = {"values": self.values, "log_odds": self.log_odds, "class_means": self.class_means}
        arrays |= {name: getattr(self, name).codes.astype(np.int32) for name in _PER_CELL}
        if self.stored_p_wrong is not None:
            arrays["p_wrong"] = self.stored_p_wrong
        numbered = self.stored_names.equals(pd.RangeIndex(len(self.values)))
        entry = {
            "n_cells": len(self.values),
            "cells": None if numbered else encode_index(self.stored_names),
            "dims": encode_index(self.dims),
            "classes": encode_index(self.classes),
            "target": encode(self.target),
            "against": encode(self.against),
            "parameters": self.parameters,
        }
        if self.model is not None:
            entry["model"] = self.model.means.shape
            arrays |= {f"model/{name}": np.asarray(getattr(self.model, name), dtype) for name, dtype in _MODEL.items()}
        write_archive(path, "explanation", [entry], arrays)

    def write_to(self, adata: Any, key: str = "dimscan") -> None:
        """Put the explanation into an AnnData, by the cells' names. Cells that were not explained get missing values.

        `obs` gets `<key>_p_wrong`, `<key>_log_odds` and `<key>_suggested`, which scanpy can colour by, and `obsm` gets
        `<key>_evidence`. `uns[key]["explanation"]` gets the tables `dims`, which names those columns, and `by_class`.
        """
        scverse.check_target(adata, key)
        rows = scverse.rows_for(adata, self.cell_names)
        if self.stored_p_wrong is not None:
            adata.obs[f"{key}_p_wrong"] = np.where(rows < 0, np.nan, self.stored_p_wrong[rows])
        adata.obs[f"{key}_log_odds"] = np.where(rows < 0, np.nan, self.log_odds[rows])
        adata.obs[f"{key}_suggested"] = scverse.categorical(self.suggested).take(rows, allow_fill=True)
        adata.obsm[f"{key}_evidence"] = np.where(rows[:, None] < 0, np.nan, self.values[rows])
        by_class = scverse.long_form({"evidence": self.class_means.T}, self.dims, "class", self.classes)
        scverse.store(adata, key, "explanation", {"dims": pd.DataFrame({"dim": self.dims}), "by_class": by_class})

    def _display(self) -> tuple[str, list[pd.DataFrame]]:
        what = "each cell's label" if self.target is None else repr(self.target)
        title = f"Explanation of {what}: {len(self.values):,} cells x {len(self.dims):,} dimensions"
        if self.stored_p_wrong is not None:
            title += f"; {len(self.flagged()):,} flagged"
        return "; ".join([title, *remarks(self), "the least supported cells"]), [self.least_supported(5)]


def flagged_rows(p_wrong: Array, fdr: float) -> Array:
    """The most doubtful cells, as many as keep the mean probability of a right label within `fdr`."""
    order = np.argsort(-p_wrong, kind="stable")  # NaN comes last, and no mean with it is within anything
    false_share = np.cumsum(1 - p_wrong[order]) / np.arange(1, len(order) + 1)
    return order[: np.count_nonzero(false_share <= fdr)]


def remarks(explanation: Explanation) -> list[str]:
    """What a reader must know about how the cells were judged."""
    found = []
    classes = explanation.classes
    if n_groups := explanation.parameters.get("n_groups"):
        name = explanation.parameters["groups"]
        found.append(
            f"each of {n_groups:,} groups{'' if name == 'given' else f' of {name!r}'} was judged by the others"
        )
    if explanation.model is not None:
        split = np.bincount(explanation.model.classes)[: len(classes)] > 1
        if split.any():
            found.append(f"clusters were fitted within {listing(classes[split], _CLASSES_NAMED)}")
    if explanation.stored_p_wrong is not None:
        codes = explanation.labels.codes
        unjudged = codes[(codes >= 0) & np.isnan(explanation.p_wrong) & ~np.isnan(explanation.log_odds)]
        if len(unjudged):
            found.append(
                f"the fit saw too little of {listing(classes[np.unique(unjudged)], _CLASSES_NAMED)} "
                f"to give a p_wrong to {len(unjudged):,} of the cells"
            )
    return found


def unpack_explanation(header: Mapping[str, Any], archive: zipfile.ZipFile) -> Explanation:
    (entry,) = header["results"]
    model = None
    dims = decode_index(entry["dims"])
    classes = decode_index(entry["classes"])
    count = entry["n_cells"]
    names = pd.RangeIndex(count) if entry["cells"] is None else decode_index(entry["cells"])
    has_p_wrong = "p_wrong.npy" in archive.namelist()
    if "model" in entry:
        parts, columns = entry["model"]
        shapes = (parts,), (parts,), (parts, columns), (parts, columns), (columns,)
        fields = zip(_MODEL.items(), shapes, strict=True)
        model = ClassModel(
            **{name: read_array(archive, f"model/{name}", shape, dtype) for (name, dtype), shape in fields}
        )
    labels, suggested, rivals = (
        pd.Categorical.from_codes(read_array(archive, name, (len(names),), np.int32), classes) for name in _PER_CELL
    )
    return Explanation(
        values=read_array(archive, "values", (len(names), len(dims)), np.float64),
        log_odds=read_array(archive, "log_odds", (len(names),), np.float64),
        stored_p_wrong=read_array(archive, "p_wrong", (len(names),), np.float64) if has_p_wrong else None,
        labels=labels,
        suggested=suggested,
        rivals=rivals,
        stored_names=names,
        dims=dims,
        target=decode(entry["target"]),
        against=decode(entry["against"]),
        class_means=read_array(archive, "class_means", (len(classes), len(dims)), np.float64),
        model=model,
        parameters=entry.get("parameters", {}),
    )
