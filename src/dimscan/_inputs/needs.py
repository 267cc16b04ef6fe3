"""The memory that preparing a call takes, worked out from sizes before anything is allocated.

Readers reserve their own buffers, since a file's sizes are known only as it is read.
"""

from typing import NamedTuple

from dimscan_kernels.order.halves import SPLITS_PER_WORD

from .._core.options import Resampling
from .labels import Labels
from .shuffling import cells_drawn
from .target import Scope, Target, code_type


class Need(NamedTuple):
    """In bytes, as `Budget.hold` takes it."""

    kept: int
    job: str
    meanwhile: int = 0


class MemoryForWork(NamedTuple):
    """What an entry point will do once it is prepared, as `Budget.preparing` takes it."""

    least: int  # bytes, whatever the classes are
    margin: int  # bytes that do for the labels and a few dozen classes
    job: str


def to_encode(labels: Labels, scope: Scope) -> Need:
    job = "encoding the labels"
    if labels.codes is None:
        cells = labels.membership.shape[0] if scope.rows is None else len(scope.rows)
        return Need(4 * cells, job, 40 * cells + 16 * labels.membership.nnz)
    cells = len(labels.codes if scope.rows is None else scope.rows)
    copies = (scope.rows is not None) + (scope.mask is not None)
    return Need(code_type(len(labels.classes) + 1).itemsize * cells, job, copies * (labels.codes.itemsize + 1) * cells)


def to_order(target: Target, *, by_name: bool) -> Need:
    cells = len(target.codes) if by_name or target.n_cells < len(target.codes) else 0
    return Need(4 * cells, "putting the cells in order", (36 if by_name else 9) * cells)


def to_resample(target: Target, resampling: Resampling, *, by_group: bool, is_near_zero: bool) -> Need:
    cells = len(target.codes)
    kept = meanwhile = 0
    if resampling.n_splits:
        kept += 4 * cells * -(-resampling.n_splits // SPLITS_PER_WORD)
        meanwhile = (48 if by_group else 24) * cells + 16 * SPLITS_PER_WORD * target.n_codes
    if resampling.chance:
        entries = cells_drawn(target.sizes[:-1], target.n_cells, is_near_zero)
        kept += 2 * target.codes.nbytes + 16 * entries
        meanwhile = max(meanwhile, (32 if by_group or entries else 16) * cells + 56 * entries)
    return Need(kept, "shuffling the labels" if resampling.chance else "splitting the cells", meanwhile)


def to_read_numbers(rows: int, name: object) -> Need:
    return Need(8 * rows, f"reading {name!r}", 20 * rows)


def to_rank(cells: int, name: object) -> Need:
    return Need(14 * cells, f"ranking {name!r}", 48 * cells)
