"""This file comes last, so that it sees all that the other tests have compiled."""

from types import SimpleNamespace

import dimscan
from dimscan._cli import warmup
from dimscan_kernels import compiling
from support import run_python


def test_warmup_covers_all_that_any_test_has_needed(latent):
    dimscan.score(*latent)
    code = """
    from dimscan._cli import main
    from dimscan_kernels import compiling
    assert main(["warmup"]) == 0
    print(*(variant.name for variant in compiling.compiled))
    """
    needed = {twin.name for variant in compiling.compiled for twin in variant.twins()}
    assert needed <= set(run_python(code, timeout=900).split())


def test_warmup_fails_if_nothing_can_be_saved(run, monkeypatch):
    monkeypatch.setattr(warmup, "cache", SimpleNamespace(intact_folder=lambda _: None))
    status, _, err = run("warmup")
    assert (status, "could not be saved" in err, "are cached" in err) == (1, True, False)
