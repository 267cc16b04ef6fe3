"""The result of `dimscan.score_factors`."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._atomic import PathLike
from .._messages import InputError, choose
from . import scverse
from .aggregation import most_similar_gap_score
from .archive import decode, decode_index, encode, encode_index, read_array, write_archive
from .claims import LEAST_EXPLAINED, NO_CLAIM, Described, has_marker, plain_claims
from .display import Displayed
from .scanpy_ranking import Effects, log_odds, store_ranking

PER_PAIR: dict[str, type] = {
    **dict.fromkeys(("information", "r2", "spearman", "explained"), np.float64),
    "top": np.int32,  # the class that stands out most; -1 where the factor is read as a trend
    "lead": np.float64,  # that class's 2 AUROC - 1, or the Spearman correlation
    "claim": np.float64,
    "confounded": np.bool_,  # with the factor that the dimension is about
}
PER_DIMENSION = ("sd", "max_abs")
FACTOR_SUMMARIES = ("MIG", "modularity", "SAP")
TABLES = ("MI", "R2", "Spearman", "explained")


def _concentration(importance: Array) -> float:
    """1 if each row has all its importance in one column, and 0 if it is spread evenly. Rows count by their totals."""
    from scipy.special import entr

    totals = importance.sum(axis=1)
    if importance.shape[1] < 2 or not totals.any():
        return np.nan if importance.shape[1] < 2 else 0.0
    entropies = entr(importance[totals > 0] / totals[totals > 0, None]).sum(axis=1) / np.log(importance.shape[1])
    return float(np.average(1 - entropies, weights=totals[totals > 0]))


@dataclass(frozen=True, eq=False, repr=False)
class FactorScores(Displayed):
    """Every dimension against every factor.

    `factors["MI"]`, `["R2"]`, `["Spearman"]` and `["explained"]` are dimensions x factors data frames. So is
    `["importance"]`, to the forests of `dci=True`.

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> dimscan.score_factors(X, labels)["MI"].shape
    (16, 1)
    """

    arrays: dict[str, Array]
    dims: pd.Index
    described: Sequence[Described]
    parameters: dict[str, Any]

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index([factor.name for factor in self.described], tupleize_cols=False)

    @property
    def factors(self) -> pd.DataFrame:
        """A row per factor: its `kind`, its classes or bins in `n_levels`, `n_cells` scored and `n_missing`.

        `judged_by` is what counts as independent evidence on it: "cells", its own "levels", or the groups so named.
        """
        rows = [
            ("continuous" if classes is None else "discrete", np.count_nonzero(sizes), sizes.sum(), *more)
            for _, classes, sizes, *more in self.described
        ]
        return pd.DataFrame(rows, self._names.copy(), ["kind", "n_levels", "n_cells", "n_missing", "judged_by"])

    @property
    def _tables(self) -> tuple[str, ...]:
        return (*TABLES, "importance") if "importance" in self.arrays else TABLES

    def __getitem__(self, table: str) -> pd.DataFrame:
        if (table := choose("table", table, self._tables)) == "MI":
            values = np.minimum(self.arrays["information"] / [factor.entropy for factor in self.described], 1)
        else:
            values = self.arrays[table.lower()]
        return pd.DataFrame(values, self.dims.copy(), self._names.copy(), copy=True)

    def __contains__(self, table: object) -> bool:
        return table in self._tables

    def summary(self) -> pd.Series:
        """The disentanglement of the whole embedding.

        Returns
        -------
        pandas.Series
            "MIG" and "SAP", which are NaN with one dimension, and "modularity", which is NaN with one factor. With
            `dci=True`, also "DCI-disentanglement", "DCI-completeness" and "DCI-informativeness".
        """
        squares = self.arrays["information"] ** 2
        others = len(self.described) - 1
        best = squares.max(axis=1)
        stray = np.divide(squares.sum(axis=1) - best, best * max(others, 1), np.ones(len(best)), where=best > 0)
        mig, sap = (most_similar_gap_score(self[name]) if len(self.dims) > 1 else np.nan for name in ("MI", "R2"))
        found = dict(zip(FACTOR_SUMMARIES, (mig, (1 - stray).mean() if others else np.nan, sap), strict=True))
        if "importance" in self.arrays:
            found["DCI-disentanglement"] = _concentration(self.arrays["importance"])
            found["DCI-completeness"] = _concentration(self.arrays["importance"].T)
            found["DCI-informativeness"] = self.arrays["informativeness"].mean()
        return pd.Series(found)

    @cached_property
    def _directions(self) -> Array:
        """None where a dimension follows a number mostly by rising and falling in turn."""
        lead = self.arrays["lead"]
        explained = self.arrays["explained"]
        turns = (self.arrays["top"] < 0) & (explained >= LEAST_EXPLAINED) & (4 * lead**2 < explained)
        return np.array(["-", "+", None])[np.where(turns, 2, lead >= 0)]

    def dimensions(self) -> pd.DataFrame:
        """What each dimension is about.

        Returns
        -------
        pandas.DataFrame
            A row per dimension. `factor` accounts for most of the variance of its ranks, or is None if no factor
            explains 10%. `explained` is the share that it explains, or else the highest. `class` is the class that
            stands out most, unless the dimension follows a trend, and `direction` says to which side, if one prevails.
            `sd` and `max_abs` show unused dimensions. `confounded_with` is a factor that the data cannot tell from it.
            Without a factor, `unproven` is one that explains 10%, but may do so only because samples differ.
        """
        explained = self.arrays["explained"]
        dims = np.arange(len(self.dims))
        best = self.arrays["claim"].argmax(axis=1)
        found = self.arrays["claim"][dims, best] > NO_CLAIM
        classes = [None if factor.classes is None else factor.classes.tolist() for factor in self.described]
        top = zip((classes[place] for place in best), self.arrays["top"][dims, best], strict=True)
        texts = {
            "factor": self._names[best].tolist(),
            "class": [names[code] if names and code >= 0 else None for names, code in top],
            "direction": self._directions[dims, best],
        }
        table = pd.DataFrame(
            {name: pd.Series(column, dtype=object).where(found, None) for name, column in texts.items()}
        )
        table.insert(1, "explained", np.where(found, explained[dims, best], np.fmax.reduce(explained, axis=1)))
        confounded = self.arrays["confounded"]
        confounders = pd.Series(self._names[confounded.argmax(axis=1)].tolist(), dtype=object)
        table = table.assign(**{name: self.arrays[name] for name in PER_DIMENSION})
        table["confounded_with"] = confounders.where(confounded.any(axis=1), None)
        is_tested = np.array([factor.judged_by != "cells" for factor in self.described])
        withheld = np.where(is_tested & (explained >= LEAST_EXPLAINED), explained, 0)
        unproven = pd.Series(self._names[withheld.argmax(axis=1)].tolist(), dtype=object)
        table["unproven"] = unproven.where(~found & withheld.any(axis=1), None)
        return table.set_axis(self.dims.copy())

    def _grouped(self) -> list[tuple[Described | None, Array]]:
        """Each factor with the positions of the dimensions that are about it, strongest first; then all others."""
        claims = self.arrays["claim"]
        order = np.argsort(-self.dimensions()["explained"].to_numpy(), kind="stable")
        owners = np.where(claims.max(axis=1) > NO_CLAIM, claims.argmax(axis=1), len(self.described))[order]
        groups = [(factor, order[owners == place]) for place, factor in enumerate([*self.described, None])]
        return [(factor, dims) for factor, dims in groups if len(dims)]

    def _rivals(self, dim: int) -> list[str]:
        """The other factors with at least half the claim of a dimension's own, with any direction, or confounded."""
        claims = self.arrays["claim"][dim]
        confounded = self.arrays["confounded"][dim]
        notes = np.where(confounded, "(confounded)", np.where(self.arrays["top"][dim] < 0, self._directions[dim], ""))
        return [
            f"{self.described[place].name} {notes[place] or ''}".rstrip()
            for place in np.argsort(-claims, kind="stable")[1:]
            if confounded[place] or claims[place] >= max(claims.max() / 2, LEAST_EXPLAINED)
        ]

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        factors = [
            {
                "name": encode(name),
                "classes": None if classes is None else encode_index(classes),
                "sizes": sizes.tolist(),
                "n_missing": n_missing,
                "judged_by": encode(judged_by),
            }
            for name, classes, sizes, n_missing, judged_by in self.described
        ]
        parameters = {name: encode(value) for name, value in self.parameters.items()}
        entry = {"dims": encode_index(self.dims), "factors": factors, "parameters": parameters}
        write_archive(path, "factors", [entry], self.arrays)

    def write_to(self, adata: Any, key: str = "dimscan") -> None:
        """Put the scores into an AnnData, in forms that can be written to disk.

        `uns[key]["factors"]` gets the tables `table`, `dimensions` and `summary`. `uns[f"{key}_factors"]` gets each
        factor's dimensions, ranked by `explained`, for `scanpy.pl.rank_genes_groups(adata, key="dimscan_factors")`.
        """
        scverse.check_target(adata, key)
        values = {name: self[name].to_numpy() for name in self._tables}
        tables = {
            "table": scverse.long_form(values, self.dims, "factor", self._names),
            "dimensions": self.dimensions().reset_index(names="dim"),
            "summary": self.summary().rename_axis("summary").reset_index(name="value"),
        }
        scverse.store(adata, key, "factors", tables)
        explained = values["explained"]
        p_values = [factor.p_values(shares) for factor, shares in zip(self.described, explained.T, strict=True)]
        effects = Effects(
            np.transpose(p_values), log_odds((1 + self.arrays["lead"].clip(-1, 1)) / 2), {"ratio_of": "odds"}
        )
        store_ranking(adata, f"{key}_factors", "factor", explained, effects, self.dims, self._names)

    def _display(self) -> tuple[str, list[pd.DataFrame]]:
        title = f"FactorScores: {len(self.dims):,} dimensions x {len(self.described):,} factors"
        return title, [self.factors, self.summary().to_frame("").T, self.dimensions()]


def unpack_factors(header: Mapping[str, Any], archive: zipfile.ZipFile) -> FactorScores:
    (entry,) = header["results"]
    dims = decode_index(entry["dims"])
    described = [
        Described(
            decode(factor["name"]),
            factor["classes"] and decode_index(factor["classes"]),
            np.array(factor["sizes"], np.int64),
            int(factor["n_missing"]),
            decode(factor.get("judged_by", "cells")),
        )
        for factor in entry["factors"]
    ]
    shape = len(dims), len(described)
    has_claims = "claim.npy" in archive.namelist()  # format 2 has none
    stored = [name for name in PER_PAIR if has_claims or name not in ("claim", "confounded")]
    arrays = {name: read_array(archive, name, shape, PER_PAIR[name]) for name in stored}
    arrays |= {name: read_array(archive, name, (len(dims),), np.float64) for name in PER_DIMENSION}
    if (arrays["top"] >= [0 if factor.classes is None else len(factor.classes) for factor in described]).any():
        raise InputError("its classes do not fit its factors")
    if "importance.npy" in archive.namelist():
        arrays["importance"] = read_array(archive, "importance", shape, np.float64)
        arrays["informativeness"] = read_array(archive, "informativeness", shape[1:], np.float64)
    if not has_claims:
        is_marked = has_marker(described, arrays["top"], arrays["lead"])
        arrays["claim"] = plain_claims(described, arrays["explained"], is_marked)
        arrays["confounded"] = np.zeros(shape, bool)
    return FactorScores(arrays, dims, described, {name: decode(value) for name, value in entry["parameters"].items()})
