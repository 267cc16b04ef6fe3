"""`dimscan score`."""

from argparse import Namespace

from .._benchmark import RunBatch
from .._inputs.runs import Run
from .._messages import listing
from .._out.leaderboard import ReportOptions
from .._sources.opening import distinct_files
from .._sources.source import Source
from .arguments import keywords
from .batches import run_batch
from .scheduler import connected
from .terminal import note


def _point_to_embeddings(source: Source) -> None:
    if source.main is not None and source.embeddings:
        note(f"{source.cells.title}: scoring X; --embedding picks one of {listing(source.embeddings)}")


def run(arguments: Namespace) -> int:
    options = keywords(arguments)
    labels = {key: key for key in arguments.labels}
    runs = [
        Run(file, key, None, labels, {"file": file, "embedding": key or options.get("layer", "X")})
        for file in distinct_files(arguments.files)
        for key in dict.fromkeys(arguments.embedding or [None])
    ]
    with connected(arguments.scheduler) as client:
        batch = RunBatch.of(runs, options | {"client": client}, arguments.out, None, ReportOptions())
        if arguments.embedding or "layer" in options:
            return run_batch(batch, as_json=arguments.json)
        return run_batch(batch, as_json=arguments.json, on_open=_point_to_embeddings)
