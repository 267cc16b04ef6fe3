"""This file comes last, so that it sees all that the other tests have compiled."""

import dimscan
from dimscan_kernels.runtime import units
from support import run_python


def test_warmup_covers_all_that_any_test_has_needed(latent):
    dimscan.score(*latent)
    code = """
    from dimscan._cli import main
    from dimscan_kernels.runtime import units
    assert main(["warmup"]) == 0
    print(*units.code, sep="\\n")
    """
    needed = {repr(unit) for unit in units.code if not unit.function.__module__.startswith("tests.")}
    assert needed <= set(run_python(code).splitlines())


def test_warmup_fails_if_nothing_can_be_saved(run, monkeypatch):
    monkeypatch.setattr(units, "is_cached", lambda _: False)
    status, _, err = run("warmup")
    assert (status, "could not be saved" in err, "are cached" in err) == (1, True, False)
