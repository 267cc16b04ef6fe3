"""`dimscan.explain`."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dimscan_kernels.arrays import Array

from .._allocator import plain_allocator
from .._atomic import PathLike
from .._circuits.classifier import Classifier
from .._core.options import Dimensions, Model, Resources, Selection
from .._inputs.dimensions import find_dims
from .._inputs.given import one_column
from .._inputs.groups import Groups
from .._inputs.labels import is_among
from .._inputs.prepare import OpenData, prepare
from .._inputs.request import Request
from .._inputs.target import Target
from .._messages import InputError, choose, listing, spelt
from .._pool import ThreadPool
from .._progress import bar, compile_notice, wanted
from .._threads import reading_with
from ..evidence._snapshot import as_classifier
from .explanation import Explanation
from .fold_models import Question
from .passes import Passes
from .planning import explaining_work, plan
from .values_file import ValuesFile


def explain(
    data: Any,
    labels: Any,
    *,
    embedding: str | None = None,
    groups: Any = None,
    n_components: int | None = Model.n_components,
    target: Hashable | None = None,
    against: Iterable[Hashable] | Hashable = (),
    dim_groups: Mapping[Hashable, Iterable[Hashable]] | None = None,
    model: Any = None,
    random_state: int = Model.random_state,
    dims: Iterable[Hashable] | None = None,
    dim_names: Iterable[Hashable] | None = None,
    min_abs: float | None = None,
    layer: str | None = None,
    metadata: Any = None,
    match_on: str | None = None,
    allow_missing: bool = Selection.allow_missing,
    cells: Any = None,
    ignore_labels: Iterable[Hashable] | Hashable = (),
    min_cells: int = Selection.min_cells,
    n_threads: int | None = None,
    max_memory: float | str | None = None,
    progress: bool | None = None,
    out: PathLike | None = None,
) -> Explanation:
    """Find wrong labels, and weigh the evidence of each dimension for or against each cell's label.

    No cell is judged by a fit that saw its label. The arguments that are not listed here are those of `score`.

    Parameters
    ----------
    groups
        Each cell's donor or batch, or the name of such a column. No cell is then judged by a fit that saw its group.
        None takes a column with a name like `donor` or `sample_id`, if the labels belong to its groups.
        False takes every cell alone.
    n_components
        The most Gaussians that a class gets, where it falls into clusters; at most one for every 20 cells.
        None gives a class up to 8 where one does not do, as in a UMAP.
    target
        A class to weigh the evidence for in every cell, unlabelled ones included, in place of each cell's own.
    against
        One class or several to weigh the target against, in place of all the others.
    dim_groups
        Names for groups of dimensions, each of which is left out as a whole. `values` then has a column per group.
    model
        An SPFlow classifier to use in place of a fitted model. Its channel c must be class c of the result's `classes`.
    random_state
        Seeds the folds and the fit.
    out
        A `.npy` file to stream the values to. `values` is then a read-only memory map of it. A file of that name
        is replaced only if an earlier `explain` wrote it.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> dimscan.explain(X, labels).values.shape
    (10000, 16)
    """
    given = dict(locals())
    options = Model.of(given)
    classifier = None if model is None else as_classifier(model)
    if classifier:
        _refuse_options_of_the_fit(options)
    values_file = None if out is None else ValuesFile(out, [data, metadata])
    request = Request(one_column(labels), Selection.of(given), Resources.of(given), groups=options.groups)
    (name,) = request.columns
    work = partial(explaining_work, options=options, in_memory=values_file is None)
    with compile_notice(wanted(progress)), plain_allocator(request.budget.limit), ExitStack() as stack:
        with prepare(OpenData(data, request), embedding, Dimensions.of(given), work) as (dataset, aligned, budget):
            labelled = aligned.target(name)
            cell_groups = None if classifier else aligned.groups(name)
            cell_names = aligned.cell_names(name)
        request.warn_of_likely_mistakes()
        if values_file:
            values_file.refuse_if_source_of(dataset.matrix)
        _check(labelled, cell_groups, dataset.matrix.shape[1], classifier)
        question = _question(options, labelled.classes, dataset.dims)
        shares_for = partial(
            plan, dataset.matrix, labelled, options, classifier, request.threads, budget, work(dataset.matrix)
        )
        workers = shares_for(options.n_components or 1).workers
        mask = np.ones(len(labelled.codes), bool) if aligned.mask is None else aligned.mask
        advance = stack.enter_context(bar("explaining", 1, progress))
        passes = Passes(dataset, labelled, mask, options, shares_for, advance)
        stack.enter_context(reading_with(request.threads))
        stack.enter_context(threadpool_limits(1, "blas"))  # whose idle threads would slow the kernels'
        pool = stack.enter_context(ThreadPool(workers))
        models = passes.given(classifier, question) if classifier else passes.fit(cell_groups, question, pool)
        file = stack.enter_context(values_file.writing()) if values_file else None
        evidence, totals = passes.weigh(models, question, file)
    classes = labelled.classes.tolist()
    return Explanation(
        values=values_file.mapped() if values_file else evidence.values,
        log_odds=evidence.log_odds,
        stored_p_wrong=evidence.p_wrong,
        labels=_categorical(labelled.codes, labelled.classes),
        suggested=_categorical(evidence.suggested, labelled.classes),
        rivals=_categorical(evidence.rivals, labelled.classes),
        stored_names=cell_names,
        dims=pd.Index(list(options.dim_groups), tupleize_cols=False) if options.dim_groups else dataset.dims,
        target=None if question.target is None else classes[question.target],
        against=() if question.against is None else tuple(classes[code] for code in question.against),
        class_means=totals / labelled.sizes[:-1, None],
        model=models.model,
        parameters=_parameters(options, cell_groups),
    )


def _refuse_options_of_the_fit(options: Model) -> None:
    asked = {
        "n_components": options.n_components not in (None, 1),
        "groups": options.groups is not None and options.groups is not False,
    }
    for name, is_asked in asked.items():
        if is_asked:
            raise InputError(f"{name} is for the model that explain fits: leave it out, or leave out model")


def _parameters(options: Model, groups: Groups | None) -> dict[str, Any]:
    """Those of the fit. A column of groups that was found is recorded as if it had been named."""
    recorded = {name: options.parameters()[name] for name in ("groups", "n_components", "random_state")}
    return recorded if groups is None else recorded | {"groups": groups.name or "given", "n_groups": groups.count}


def _check(labelled: Target, groups: Groups | None, n_dims: int, classifier: Classifier | None) -> None:
    if labelled.membership is not None:
        raise InputError("explain needs at most one class per cell, but some rows of the 0/1 matrix have several")
    if groups and groups.count < 2:
        raise InputError(
            f"all the labelled cells are in one group, so no other can judge them: leave out {spelt('groups')}"
        )
    if classifier and classifier.dims != n_dims:
        raise InputError(f"the model has {classifier.dims:,} features, but the data {n_dims:,} dimensions")
    if classifier and len(classifier.classes) != len(labelled.classes):
        raise InputError(
            f"the model has {len(classifier.classes):,} classes, but the labels have cells of "
            f"{len(labelled.classes):,}: {listing(labelled.classes)}. Channel c must be class c"
        )


def _class_code(classes: pd.Index, name: Hashable, role: str) -> int:
    found = np.flatnonzero(is_among(classes, [name]))
    return int(found[0]) if len(found) else int(classes.tolist().index(choose(role, name, classes.tolist())))


def _question(options: Model, classes: pd.Index, dims: pd.Index) -> Question:
    target = None if options.target is None else _class_code(classes, options.target, "target")
    against = sorted({_class_code(classes, name, "class") for name in options.against})
    if target in against:
        raise InputError(f"{options.target!r} cannot be weighed against itself")
    groups = [np.array(find_dims(members, dims.tolist())) for members in (options.dim_groups or {}).values()]
    return Question(target, np.array(against) if against else None, groups or None)


def _categorical(codes: Array, classes: pd.Index) -> pd.Categorical:
    return pd.Categorical.from_codes(np.where(codes < len(classes), codes, np.int32(-1)), classes)
