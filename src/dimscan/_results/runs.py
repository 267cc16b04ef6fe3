"""What is known of a run besides its scores, and the names that runs get from that."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

Description = Mapping[str, Any]  # such as its dataset, method and seed; and where its values came from
ORIGIN = ("file", "embedding", "metadata")


def described(description: Description) -> dict[str, Any]:
    """Without its origin, and with the data set and the method first."""
    return {
        own: description[own] for own in ("dataset", "method", *description) if own in description and own not in ORIGIN
    }


def run_names(runs: Sequence[Description]) -> list[str]:
    """Each one's describing values or, where those do not tell it from another, as much of its origin as varies."""
    distinct = {tuple(sorted(run.items())): run for run in runs}
    files, embeddings = (len({run[column] for run in runs}) for column in ("file", "embedding"))

    def origin(run: Description) -> str:
        return str(
            run["embedding"] if files == 1 else run["file"] if embeddings == 1 else "{file}:{embedding}".format(**run)
        )

    own = {key: "/".join(map(str, described(run).values())) for key, run in distinct.items()}
    sharing, names, taken = Counter(own.values()), {}, defaultdict[Hashable, int](int)
    for key, name in own.items():
        name = name if name and sharing[name] == 1 else "/".join(filter(None, (name, origin(distinct[key]))))
        taken[name] += 1
        names[key] = name if taken[name] == 1 else f"{name} ({taken[name]})"
    return [names[tuple(sorted(run.items()))] for run in runs]
