"""The result of `dimscan.score_factors`."""

import zipfile
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._atomic import PathLike
from .._messages import InputError, choose
from . import scverse
from .aggregation import most_similar_gap_score
from .archive import decode, decode_index, encode, encode_index, read_array, write_archive
from .display import Displayed
from .scanpy_ranking import Effects, log_odds, store_ranking

PER_PAIR: dict[str, type] = {
    **dict.fromkeys(("information", "r2", "spearman", "explained"), np.float64),
    "top": np.int32,  # the class that stands out most; -1 for a continuous factor
    "lead": np.float64,  # that class's 2 AUROC - 1, or the Spearman correlation
}
PER_DIMENSION = ("sd", "max_abs")
TABLES = ("MI", "R2", "Spearman", "explained")
LEAST_EXPLAINED = 0.1  # below this share, a dimension is shown as being about none of the factors
LEAST_NAMED = 5  # a class of fewer cells reaches an extreme AUROC by luck
_MARKER_LEAD = 0.9  # a rare class explains little of the ranks, however far it stands out
_LUCK = 1e-4
_LAST_RESORT = -1e300


class Described(NamedTuple):
    """A factor."""

    name: Hashable
    classes: pd.Index | None  # None if it is continuous
    sizes: Array  # cells per class or bin
    n_missing: int

    @property
    def entropy(self) -> float:
        shares = self.sizes[self.sizes > 0] / self.sizes.sum()
        return float(-(shares * np.log(shares)).sum())

    def p_values(self, explained: Array) -> Array:
        """Of an analysis of variance of the ranks, between its classes or bins."""
        from scipy.special import betainc

        levels = np.count_nonzero(self.sizes)
        cells = self.sizes.sum()
        unexplained = (1 - explained) * (cells - levels) / (cells - 1)
        return np.asarray(betainc((cells - levels) / 2, (levels - 1) / 2, unexplained.clip(0, 1)))

    @property
    def by_luck(self) -> float:
        """The share that it explains in one of 10,000 dimensions of noise. R² then has a beta distribution."""
        from scipy.special import betaincinv

        levels = np.count_nonzero(self.sizes)
        cells = self.sizes.sum()
        if cells == levels:
            return 1.0
        return float(1 - betaincinv((cells - levels) / 2, (levels - 1) / 2, _LUCK) * (cells - 1) / (cells - levels))


@dataclass(frozen=True, eq=False, repr=False)
class FactorScores(Displayed):
    """Every dimension against every factor.

    `factors["MI"]`, `["R2"]`, `["Spearman"]` and `["explained"]` are dimensions x factors data frames.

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
        """A row per factor: its `kind`, its classes or bins in `n_levels`, `n_cells` scored and `n_missing`."""
        rows = [
            ("continuous" if classes is None else "discrete", np.count_nonzero(sizes), sizes.sum(), n_missing)
            for _, classes, sizes, n_missing in self.described
        ]
        return pd.DataFrame(rows, self._names.copy(), ["kind", "n_levels", "n_cells", "n_missing"])

    def __getitem__(self, table: str) -> pd.DataFrame:
        if (table := choose("table", table, TABLES)) == "MI":
            values = np.minimum(self.arrays["information"] / [factor.entropy for factor in self.described], 1)
        else:
            values = self.arrays[table.lower()]
        return pd.DataFrame(values, self.dims.copy(), self._names.copy(), copy=True)

    def __contains__(self, table: object) -> bool:
        return table in TABLES

    def summary(self) -> pd.Series:
        """The disentanglement of the whole embedding.

        Returns
        -------
        pandas.Series
            "MIG" and "SAP", which are NaN with one dimension, and "modularity", which is NaN with one factor.
        """
        squares = self.arrays["information"] ** 2
        others = len(self.described) - 1
        best = squares.max(axis=1)
        stray = np.divide(squares.sum(axis=1) - best, best * max(others, 1), np.ones(len(best)), where=best > 0)
        mig, sap = (most_similar_gap_score(self[name]) if len(self.dims) > 1 else np.nan for name in ("MI", "R2"))
        return pd.Series({"MIG": mig, "modularity": (1 - stray).mean() if others else np.nan, "SAP": sap})

    @cached_property
    def _claims(self) -> Array:
        """`explained`, but high enough to count for a class's marker, and too low where luck could make it count."""
        explained = self.arrays["explained"]
        claims = np.where(np.isnan(explained), -np.inf, explained)
        for place, factor in enumerate(self.described):
            claim = claims[:, place]
            top = self.arrays["top"][:, place]
            lead = self.arrays["lead"][:, place]
            claim[(claim >= LEAST_EXPLAINED) & (claim < factor.by_luck)] = _LAST_RESORT
            is_marker = (top >= 0) & (abs(lead) >= _MARKER_LEAD) & (factor.sizes[top] >= LEAST_NAMED)
            claim[is_marker] = np.maximum(claim[is_marker], LEAST_EXPLAINED)
        return claims

    @cached_property
    def _directions(self) -> Array:
        """None where a dimension follows a continuous factor mostly by rising and falling in turn."""
        lead = self.arrays["lead"]
        explained = self.arrays["explained"]
        turns = (self.arrays["top"] < 0) & (explained >= LEAST_EXPLAINED) & (4 * lead**2 < explained)
        return np.array(["-", "+", None])[np.where(turns, 2, lead >= 0)]

    def dimensions(self) -> pd.DataFrame:
        """What each dimension is about.

        Returns
        -------
        pandas.DataFrame
            A row per dimension. `factor` explains most of the variance of its ranks, luck and rare classes aside, and
            `explained` is that share, adjusted for the number of classes or bins. `class` is the class that stands out
            most, if the factor is discrete, and `direction` says to which side, if one prevails. `sd` and `max_abs`
            show unused dimensions. A constant dimension has no factor.
        """
        explained = self.arrays["explained"]
        dims = np.arange(len(self.dims))
        best = self._claims.argmax(axis=1)
        found = (self.arrays["sd"] > 0) & ~np.isnan(explained[dims, best])
        classes = [None if factor.classes is None else factor.classes.tolist() for factor in self.described]
        top = zip((classes[place] for place in best), self.arrays["top"][dims, best], strict=True)
        texts = {
            "factor": self._names[best].tolist(),
            "class": [names and names[code] for names, code in top],
            "direction": self._directions[dims, best],
        }
        table = pd.DataFrame(
            {name: pd.Series(column, dtype=object).where(found, None) for name, column in texts.items()}
        )
        table.insert(1, "explained", explained[dims, best])
        return table.assign(**{name: self.arrays[name] for name in PER_DIMENSION}).set_axis(self.dims.copy())

    def _grouped(self) -> list[tuple[Described | None, Array]]:
        """Each factor with the positions of the dimensions that are about it, strongest first; then all others."""
        share = self._claims.max(axis=1)
        order = np.argsort(-share, kind="stable")
        owners = np.where(share >= LEAST_EXPLAINED, self._claims.argmax(axis=1), len(self.described))[order]
        groups = [(factor, order[owners == place]) for place, factor in enumerate([*self.described, None])]
        return [(factor, dims) for factor, dims in groups if len(dims)]

    def _rivals(self, dim: int) -> list[str]:
        """The other factors that explain at least half as much of a dimension as its own, with any direction."""
        shares = self._claims[dim]
        directions = np.where(self.arrays["top"][dim] < 0, self._directions[dim], "")
        return [
            f"{self.described[place].name} {directions[place] or ''}".rstrip()
            for place in np.argsort(-shares, kind="stable")[1:]
            if shares[place] >= max(shares.max() / 2, LEAST_EXPLAINED)
        ]

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        factors = [
            {
                "name": encode(name),
                "classes": None if classes is None else encode_index(classes),
                "sizes": sizes.tolist(),
                "n_missing": n_missing,
            }
            for name, classes, sizes, n_missing in self.described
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
        values = {name: self[name].to_numpy() for name in TABLES}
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
        )
        for factor in entry["factors"]
    ]
    arrays = {name: read_array(archive, name, (len(dims), len(described)), dtype) for name, dtype in PER_PAIR.items()}
    arrays |= {name: read_array(archive, name, (len(dims),), np.float64) for name in PER_DIMENSION}
    if (arrays["top"] >= [0 if factor.classes is None else len(factor.classes) for factor in described]).any():
        raise InputError("its classes do not fit its factors")
    return FactorScores(arrays, dims, described, {name: decode(value) for name, value in entry["parameters"].items()})
