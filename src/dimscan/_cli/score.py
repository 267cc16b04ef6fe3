"""`dimscan score`."""

from argparse import Namespace
from pathlib import Path

from .._benchmark import Batch
from .._engine.sweep import Sweep
from .._inputs.runs import Run
from .._messages import listing
from .._out.exports import refuse_to_overwrite
from .._out.folder import OutFolder
from .._out.leaderboard import TABLES, Layout
from .._sources.source import Source
from .arguments import keywords
from .batches import run_batch
from .scheduler import connected
from .terminal import note


def _point_to_embeddings(source: Source) -> None:
    if source.main is not None and source.embeddings:
        note(f"{source.cells.title}: scoring X; --embedding picks one of {listing(source.embeddings)}")


def run(arguments: Namespace) -> int:
    options, labels, out = keywords(arguments), {key: key for key in arguments.labels}, None
    Sweep.of(labels, options)  # a wrong option is refused before a folder is made
    runs = [
        Run(file, key, None, labels, {"file": file, "embedding": key or options.get("layer", "X")})
        for file in dict.fromkeys(arguments.files)
        for key in dict.fromkeys(arguments.embedding or [None])
    ]
    if arguments.out is not None:
        refuse_to_overwrite([*arguments.files, options.get("metadata")], Path(arguments.out).expanduser(), TABLES)
        out = OutFolder(Path(arguments.out).expanduser())
    with connected(arguments.scheduler) as client:
        batch = Batch(runs, options | {"client": client}, out)
        if not arguments.embedding and "layer" not in options:
            batch.on_open = _point_to_embeddings
        return run_batch(batch, Layout(), as_json=arguments.json)
