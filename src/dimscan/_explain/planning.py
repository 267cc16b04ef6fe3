"""How `explain` shares out its memory and threads."""

from typing import NamedTuple

from dimscan_kernels.arrays import Array
from dimscan_kernels.threads import workers_for

from .._circuits.classifier import Classifier
from .._core.options import Model
from .._inputs.needs import MemoryForWork
from .._inputs.target import Target
from .._matrices.matrix import Matrix
from .._memory import MB, Budget
from .components import allowed_components
from .sample import FOLDS, sampled_sizes

_BYTES_PER_CELL = 40  # its key and place in the order, or else its evidence; and its label and masks
_FREE_DURING_THE_FIT = 32  # of those
_BATCH_VALUES = 1 << 21
_BYTES_PER_BATCH_VALUE = 48
_BYTES_PER_LEAF = 200
_BYTES_PER_LEAF_AND_THREAD = 256
_BYTES_PER_SAMPLED_CELL = 124  # besides its values and odds; 24 are its component in each fit
_BYTES_PER_WEIGHT = 300  # the optimiser's history
_BYTES_PER_PAIR_OF_CLASSES = 32  # the tables of mistakes


class Shares(NamedTuple):
    batch: int  # values in a batch of rows
    fitters: int  # threads
    workers: int


def model_sizes(labelled: Target) -> Array:
    """Cells in no reported class are a class of the model too."""
    return labelled.sizes[: None if labelled.sizes[-1] else -1]


def explaining_work(matrix: Matrix, options: Model, *, in_memory: bool) -> MemoryForWork:
    n_cells, n_dims = matrix.shape
    job = f"explaining {n_cells:,} cells x {n_dims:,} dimensions"
    per_cell = _BYTES_PER_CELL
    if in_memory:
        job += " in memory (`out` writes the values to a file)"
        per_cell += 8 * (len(options.dim_groups or ()) or n_dims)
    return MemoryForWork(n_cells * per_cell + matrix.row_room() + MB, 2 * n_cells + MB, job)


def plan(
    matrix: Matrix,
    labelled: Target,
    options: Model,
    classifier: Classifier | None,
    threads: int,
    budget: Budget,
    work: MemoryForWork,
    most_components: int,
) -> Shares:
    """What fits the budget, with so many Gaussians for each class. The sample is gone before the circuits are made."""
    n_cells, n_dims = matrix.shape
    sizes = sampled_sizes(model_sizes(labelled), n_dims)
    parts = int(allowed_components(sizes, most_components).sum())
    leaves, circuits = (len(classifier.graph.kinds), 2) if classifier else (parts * (n_dims + 8), FOLDS + 1)
    sampled = int(sizes.sum())
    sample = sampled * n_dims * (4 if matrix.key_size == 4 else 12)
    per_fitter = sampled * (_BYTES_PER_SAMPLED_CELL + 4 * parts) + _BYTES_PER_WEIGHT * parts * n_dims
    per_worker = circuits * leaves * _BYTES_PER_LEAF_AND_THREAD
    weighing = circuits * leaves * _BYTES_PER_LEAF + per_worker
    fitting = sample + per_fitter - _FREE_DURING_THE_FIT * n_cells + weighing * (classifier is not None)
    least = work.least + _BYTES_PER_PAIR_OF_CLASSES * len(sizes) ** 2 + max(fitting, weighing)
    spare = budget.room(least, work.job, least + 2 * threads * max(per_fitter, per_worker) + 256 * MB) - least + MB
    width = max(n_dims, parts, len(options.dim_groups or ()))
    batch = min(_BATCH_VALUES, spare // 2 // _BYTES_PER_BATCH_VALUE) * n_dims // width
    workers = min(workers_for(n_cells * leaves // 8, threads), 1 + spare // 2 // per_worker)
    fitters = min(workers_for(sampled * n_dims * parts // 8, threads), 1 + spare // 2 // per_fitter)
    return Shares(batch, fitters, workers)
