"""Each option's default, check and help. The public signatures and the command line take them from here."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from enum import Enum, auto
from functools import cache, partial
from itertools import compress
from numbers import Real
from typing import Any, Literal, Self

from .._foreign import is_a, type_name
from .._memory import parse_size
from .._messages import InputError, choose, listing, spelt
from .metrics import METRICS

MAX_BINS = 100_000
MAX_SPLITS = 10_000
Check = Callable[[str, Any], Any]


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or _is_many(value) or operator.index(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return operator.index(value)


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) != 0


def _several(_: str, value: Any) -> tuple[Any, ...]:
    """One value or many, as plain Python values."""
    if not _is_many(value):
        return () if value is None else (value,)
    return tuple(value.tolist() if hasattr(value, "tolist") else value)


def checked_key(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a key, not {type_name(value)}")
    return value


def embedding_keys(given: Mapping[str, Any]) -> list[str | None]:
    """From a call's `embeddings` or `embedding`."""
    several = given.get("embeddings")
    one = given.get("embedding")
    if several is not None and one is not None:
        raise InputError("give embeddings or embedding, not both")
    keys = [one] if several is None else _several("embeddings", several)
    return list(dict.fromkeys(key if key is None else checked_key("embedding", key) for key in keys))


def _metrics(name: str, value: Any) -> tuple[str, ...]:
    chosen = tuple(dict.fromkeys(choose("metric", metric, METRICS) for metric in _several(name, value)))
    if not chosen:
        raise InputError(f"no metric was named; available: {listing(METRICS)}")
    return chosen


def _bins(name: str, value: Any) -> int | tuple[int, ...]:
    bins = tuple(whole_number(name, count, 2) for count in (value if _is_many(value) else [value]))
    if max(bins, default=0) > MAX_BINS:
        raise InputError(f"{name} is {max(bins):,}; the limit is {MAX_BINS:,}")
    return bins if _is_many(value) else bins[0]


class Effect(Enum):
    """What an option changes. Where it is recorded and compared follows from that. Any change stops a rerun's skip."""

    SCORES = auto()  # the scores: it is in `parameters`, makes another run, and should agree within a leaderboard
    INPUT = auto()  # which values or cells are scored: it makes another run
    EXTRAS = auto()  # what is computed beside the scores: it is in `parameters`
    HANDLING = auto()  # how the same run is read, named or worked on


def _option(
    default: Any, text: str, check: Check = lambda _, value: value, effect: Effect = Effect.SCORES, **flag: Any
) -> Any:
    """`flag` goes to argparse, but for two entries.

    `convert` turns what argparse gives into the keyword's value. `off` is the help of `--no-...`, which gives False.
    """
    return field(default=default, metadata={"help": text, "check": check, "effect": effect, "flag": flag})


def _switch(text: str, effect: Effect = Effect.SCORES) -> Any:
    return _option(False, text, lambda _, value: bool(value), effect, action="store_true")


def _negatable(text: str, effect: Effect) -> Any:
    return _option(True, text, lambda _, value: bool(value), effect, action="negatable")


class Options:
    """A group of options. `of` checks them."""

    @classmethod
    def options(cls) -> list[Field[Any]]:
        return [option for option in fields(cls) if option.metadata]  # type: ignore[arg-type]

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._checks()}

    @classmethod
    @cache
    def names(cls, *effects: Effect) -> list[str]:
        return [option.name for option in cls.options() if option.metadata["effect"] in effects]

    def parameters(self) -> dict[str, Any]:
        """What a result records."""
        return {name: getattr(self, name) for name in self.names(Effect.SCORES, Effect.EXTRAS)}

    def identity(self) -> dict[str, Any]:
        """Those that make another run, where they are not at their defaults. Lists hold text, as a command gives it."""
        values = {name: getattr(self, name) for name in self.names(Effect.SCORES, Effect.INPUT)}
        changed = {name: value for name, value in values.items() if value != getattr(self._defaults(), name)}
        return {name: tuple(map(str, value)) if isinstance(value, tuple) else value for name, value in changed.items()}

    @classmethod
    @cache
    def _checks(cls) -> dict[str, tuple[Any, Check]]:
        return {option.name: (option.default, option.metadata["check"]) for option in cls.options()}

    @classmethod
    @cache
    def _defaults(cls) -> Self:
        return cls()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From keywords by name, such as a function's `locals()`. Those of other groups are passed over."""
        checks = cls._checks().items()
        checked = {
            name: check(name, given[name])
            for name, (default, check) in checks
            if given.get(name, default) is not default
        }
        return cls(**checked) if checked else cls._defaults()


def _n_bins(default: int, text: str) -> Any:
    return _option(
        default,
        f"{text}, or one count per dimension",
        _bins,
        metavar="N",
        type=int,
        nargs="+",
        convert=lambda counts: counts[0] if len(counts) == 1 else counts,
    )


def _seed(text: str) -> Any:
    return _option(0, text, partial(whole_number, least=0), Effect.EXTRAS, metavar="N", type=int)


def _names(text: str, metavar: str) -> Any:
    return _option((), text, _several, metavar=metavar, nargs="+", action="extend")


@dataclass(frozen=True, kw_only=True)
class Binning(Options):
    """How a column becomes dimensions, and those are cut into bins."""

    n_bins: int | tuple[int, ...] = _n_bins(10, "SMI's bins")
    binning: Literal["uniform", "quantile"] = _option(
        "uniform",
        "bins of equal width or of equal size",
        partial(choose, valid=("uniform", "quantile")),
        choices=("uniform", "quantile"),
    )
    split_signs: bool = _switch("score each dimension's positive and negative part apart")
    vanished: tuple[bool, ...] = ()  # no option: for each column and sign, whether `min_abs` leaves it out

    @property
    def signs(self) -> int:
        """The dimensions that each column gives."""
        return 2 if self.split_signs else 1

    @property
    def most_bins(self) -> int:
        return max(self.n_bins) if isinstance(self.n_bins, tuple) else self.n_bins

    def for_kept(self, reaches: Any, count: int) -> Self:
        """For a data set of `count` columns, with its `reaches`. Bins are given for the vanished dimensions too."""
        before = count if reaches is None else len(reaches)
        if isinstance(self.n_bins, tuple) and len(self.n_bins) != before:
            raise InputError(
                f"n_bins must be one number or one per dimension: {len(self.n_bins)} for {before} dimensions"
            )
        if reaches is None:
            return self
        is_kept = reaches.any(axis=1)
        n_bins = tuple(compress(self.n_bins, is_kept)) if isinstance(self.n_bins, tuple) else self.n_bins
        return replace(self, n_bins=n_bins, vanished=tuple(~reaches[is_kept].ravel()) if self.split_signs else ())

    def for_columns(self, span: range) -> Self:
        n_bins = self.n_bins if isinstance(self.n_bins, int) else self.n_bins[span.start : span.stop]
        return replace(self, n_bins=n_bins, vanished=self.vanished[self.signs * span.start : self.signs * span.stop])


@dataclass(frozen=True)
class Method(Binning):
    """What is computed."""

    metrics: tuple[str, ...] = _option(
        ("SMI", "SPN", "BMMI", "ASC"),
        f"of {' '.join(METRICS)}",
        _metrics,
        Effect.EXTRAS,
        metavar="NAME",
        nargs="+",
        action="extend",
        convert=lambda words: [name for word in words for name in word.split(",")],
    )
    directions: bool = _negatable(
        "also find directions and thresholds; without them, SMI alone needs no sort", Effect.HANDLING
    )


@dataclass(frozen=True)
class FactorMethod(Binning):
    """What `score_factors` computes."""

    n_bins: int | tuple[int, ...] = _n_bins(20, "a dimension's bins")
    continuous: tuple[Hashable, ...] = _names("factors to take as measurements, whatever their type", "KEY")
    discrete: tuple[Hashable, ...] = _names("factors to take as classes, whatever their type", "KEY")
    dci: bool = _switch("also fit random forests for disentanglement, completeness and informativeness", Effect.EXTRAS)
    random_state: int = _seed("seeds the forests")

    def parameters(self) -> dict[str, Any]:
        unused = () if self.dci else ("dci", "random_state")
        return {name: value for name, value in super().parameters().items() if name not in unused}


@dataclass(frozen=True)
class Factors(Options):
    """What a comparison also scores each embedding against as a whole."""

    factors: Any = _option(
        None,
        "columns against which MIG, modularity and SAP are added to the summaries",
        effect=Effect.EXTRAS,
        metavar="KEY",
        nargs="+",
        action="extend",
    )


class NamedMask(tuple[bool, ...]):
    """From a series of True and False, whose index may list the dimensions in another order."""

    names: list[Hashable]


def _dims(name: str, value: Any) -> tuple[Hashable, ...]:
    if not (is_a(value, "pandas", "Series") and value.dtype.kind == "b"):
        return _several(name, value)
    mask = NamedMask(value.tolist())
    mask.names = value.index.tolist()
    return mask


def _threshold(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class Dimensions(Options):
    """Which values are scored, besides the embedding."""

    layer: str | None = _option(None, "a layer to use in place of X", checked_key, Effect.HANDLING, metavar="KEY")
    dims: tuple[Hashable, ...] | None = _option(
        None,
        "the dimensions to use, by name or by position from 0",
        _dims,
        Effect.INPUT,
        metavar="DIM",
        nargs="+",
        action="extend",
    )
    dim_names: tuple[Hashable, ...] | None = _option(
        None, "names for the dimensions, or a column of var", _several, Effect.HANDLING, metavar="NAME", nargs="+"
    )
    min_abs: float | None = _option(
        None,
        "leave out dimensions whose absolute value never reaches this",
        _threshold,
        Effect.INPUT,
        metavar="X",
        type=float,
    )


@dataclass(frozen=True)
class Selection(Options):
    """Where the labels are, and which cells and classes count."""

    metadata: Any = _option(None, "a separate table that holds the label columns", effect=Effect.INPUT, metavar="FILE")
    match_on: str | None = _option(
        None,
        "the column that identifies cells or their donors, or position to pair rows in order",
        checked_key,
        Effect.HANDLING,
        metavar="KEY",
    )
    allow_missing: bool = _switch("count cells without a row in the metadata as unlabelled", Effect.HANDLING)
    cells: Any = _option(None, "a true/false column that picks the cells", effect=Effect.INPUT, metavar="KEY")
    ignore_labels: tuple[Hashable, ...] = _names("labels to treat as missing", "LABEL")
    min_cells: int = _option(1, "leave out smaller classes", whole_number, metavar="N", type=int)


# The columns of a table of runs that set an option for their run.
RUN_OPTIONS = ("dims", "split_signs", "binning", "n_bins", "min_cells", "ignore_labels", "cells", "layer", "min_abs")


def _splits(name: str, value: Any) -> int:
    if (count := whole_number(name, value, 0)) > MAX_SPLITS:
        raise InputError(f"{name} is {count:,}; the limit is {MAX_SPLITS:,}")
    return count


@dataclass(frozen=True)
class Grouping(Options):
    """Which cells belong together. None looks for a column of donors, and False takes every cell alone."""

    groups: Any = _option(
        None,
        "a column of donors or samples (default: one that is named so, if the labels belong to those)",
        effect=Effect.EXTRAS,
        metavar="KEY",
        off="take every cell as independent of the others",
    )

    def parameters(self) -> dict[str, Any]:
        is_plain = isinstance(self.groups, str | bool | None)
        return super().parameters() | {"groups": self.groups if is_plain else "given"}


@dataclass(frozen=True)
class Resampling(Grouping):
    """What is done to tell how far the scores can be trusted. `score` alone goes without chance by default."""

    chance: bool = _negatable("also score shuffled labels", Effect.EXTRAS)
    n_splits: int = _option(
        0, "error bars from this many half-splits, such as 20", _splits, Effect.EXTRAS, metavar="N", type=int
    )
    random_state: int = _seed("seeds the shuffles and splits")

    def parameters(self) -> dict[str, Any]:
        return super().parameters() if self.chance or self.n_splits else {}


@dataclass(frozen=True)
class Resources(Options):
    """What the work may use. None of it changes a result."""

    n_threads: int | None = _option(
        None, "default: every available core", whole_number, Effect.HANDLING, metavar="N", type=int
    )
    max_memory: int | None = _option(
        None,
        "such as 2GB (default: what the process may use)",
        lambda _, size: parse_size(size),
        Effect.HANDLING,
        metavar="SIZE",
    )
    progress: bool | None = _option(
        None, "default: for long work on a terminal", effect=Effect.HANDLING, action="negatable"
    )


def _dim_groups(name: str, value: Any) -> dict[Hashable, tuple[Hashable, ...]]:
    if not isinstance(value, Mapping) or not value:
        raise InputError(f"{name} must map each group's name to its dimensions, as in {{'cycle': ['dim_3', 'dim_7']}}")
    groups = {group: _several(name, dims) for group, dims in value.items()}
    if empty := [group for group, dims in groups.items() if not dims]:
        raise InputError(f"the group {empty[0]!r} has no dimensions")
    return groups


def _named_groups(given: list[list[str]]) -> dict[str, list[str]]:
    if len(groups := {name: dims for name, *dims in given}) < len(given):
        raise InputError("two groups of dimensions have the same name")
    return groups


@dataclass(frozen=True)
class Model(Grouping):
    """What `explain` fits and weighs."""

    target: Hashable | None = _option(None, "weigh the evidence for this class in every cell", metavar="LABEL")
    against: tuple[Hashable, ...] = _names("weigh the target against these classes alone", "LABEL")
    dim_groups: Mapping[Hashable, tuple[Hashable, ...]] | None = _option(
        None,
        "a group's name, then its dimensions, which are left out together; may be repeated",
        _dim_groups,
        metavar=("NAME", "DIM"),
        nargs="+",
        action="append",
        convert=_named_groups,
    )
    n_components: int | None = _option(
        None,
        "the most Gaussians that a class gets (default: chosen from the data)",
        whole_number,
        metavar="N",
        type=int,
    )
    random_state: int = _seed("seeds the folds and the fit")

    def __post_init__(self) -> None:
        if self.against and self.target is None:
            raise InputError(f"{spelt('against')} needs a class to weigh: give {spelt('target')} too")
