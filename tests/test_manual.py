"""The manual's examples, the benchmarks and the wheel all work."""

import doctest
import inspect
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import dimscan
from dimscan._cli import main
from support import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFRESH = ROOT / "scripts" / "refresh_manual.py"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def pictures(page):
    return re.findall(r"^!\[[^]]*\]\(([^)]+)\)", page.read_text(encoding="utf-8"), re.MULTILINE)


def is_same_word(shown, printed):
    """Decimals may differ by one in the last digit, since a processor or a draw can tip their rounding."""
    if not all(re.fullmatch(r"-?\d+\.\d+", word) for word in (shown, printed)):
        return shown == printed
    digits = max(len(word.partition(".")[2]) for word in (shown, printed))
    return abs(float(shown) - float(printed)) < 1.5 * 10**-digits


def is_same_output(shown, printed):
    shown_words = shown.split()
    printed_words = printed.split()
    return len(shown_words) == len(printed_words) and all(map(is_same_word, shown_words, printed_words))


@pytest.mark.parametrize(
    ("printed", "expected"),
    [("a   0.51", True), ("a 0.5", True), ("a 0.52", False), ("a -0.50", False), ("b 0.50", False), ("a", False)],
)
def test_outputs_may_differ_only_in_spaces_and_rounding(printed, expected):
    assert is_same_output("a 0.50", printed) == expected


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_give_the_outputs_and_pictures_shown(page, tmp_path):
    if any("import lightning" in code for code in blocks(page, "python")):
        pytest.importorskip("torch")
        pytest.importorskip("lightning")
    runpy.run_path(str(REFRESH))["main"]([str(page), "--out", str(tmp_path)])
    refreshed = tmp_path / page.relative_to(ROOT)
    for shown, printed in zip(blocks(page, "text"), blocks(refreshed, "text"), strict=True):
        assert is_same_output(shown, printed), f"It now prints this. If that is right, run {REFRESH}.\n{printed}"
    assert set(tmp_path.rglob("*.png")) == {refreshed.parent / picture for picture in pictures(page)}


@pytest.mark.parametrize("function", dimscan.pl.__all__)
def test_every_figure_function_has_its_picture(function):
    pattern = runpy.run_path(str(REFRESH))["EXAMPLE"]
    examples = [example for page in PAGES for example in pattern.finditer(page.read_text(encoding="utf-8"))]
    assert any(example["picture"] and f"dimscan.pl.{function}(" in example["code"] for example in examples)


def test_the_stored_pictures_are_those_shown():
    shown = {page.parent / picture for page in PAGES for picture in pictures(page)}
    assert shown == set((ROOT / "docs" / "pictures").glob("*.png"))


@pytest.mark.parametrize(
    "command",
    [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("dimscan ")
    ],
)
def test_command_examples(command, adata, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("atlas.h5ad")
    adata.obs.to_csv("cells.csv")
    for name in ("run1.npy", "run2.npy"):
        np.save(name, adata.obsm["X_pca"])
    runs = {"file": "atlas.h5ad", "embedding": ["X_pca", "X_umap"], "labels": "cell_type", "method": ["PCA", "UMAP"]}
    pd.DataFrame(runs).to_csv("runs.csv")
    for folder, key in (("job1", "X_pca"), ("job2", "X_umap")) if "job1" in command else ():
        main(["score", "atlas.h5ad", "--labels", "cell_type", "--embedding", key, "--out", folder])
    assert main(shlex.split(command, comments=True)[1:]) == 0


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (dimscan, dimscan.datasets, dimscan.evidence, dimscan.metrics, dimscan.pl)
    for name in module.__all__
    if callable(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_say_what_is_returned_and_their_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = PUBLIC[name]
    members = [own] if inspect.isfunction(own) else [getattr(own, key) for key in vars(own) if key[0] != "_"]
    for function in filter(callable, members):
        assert "Returns\n" in function.__doc__ or inspect.signature(function).return_annotation is None
    examples = doctest.DocTestParser().get_doctest(own.__doc__, {"dimscan": dimscan, "np": np, "pd": pd}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    pyplot.close("all")
    assert (failed, attempted > 0) == (0, True)


def test_the_citation_file_has_this_version():
    assert f"version: {dimscan.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_every_benchmark_runs(tmp_path):
    config = json.loads((ROOT / "asv_benchmarks" / "asv.conf.json").read_text())
    config |= {"repo": str(ROOT), "branches": ["HEAD"], "env_dir": "env", "results_dir": "results"}
    config["benchmark_dir"] = str(ROOT / "asv_benchmarks" / "benchmarks")
    (tmp_path / "asv.conf.json").write_text(json.dumps(config))
    found = subprocess.run(
        [sys.executable, "-m", "asv", "check", "--python=same"], cwd=tmp_path, capture_output=True, text=True
    )
    assert found.returncode == 0, found.stdout + found.stderr
    # In one process: asv would start a new one, and import everything again, for each measurement.
    code = """
    from benchmarks import correlating, suite
    import ratios
    count = 0
    for benchmark in (kind() for kind in suite._Measured.__subclasses__()):
        for name in benchmark.params:
            benchmark.setup(name)
            for method in dir(benchmark):
                if method.startswith(("time_", "peakmem_", "track_")):
                    getattr(benchmark, method)(name)
                    count += 1
    ratios.interfaces()
    print(count)
    """
    paths = os.pathsep.join([str(ROOT / "asv_benchmarks"), os.environ.get("PYTHONPATH", "")])
    assert int(run_python(code, DIMSCAN_SMALL_BENCHMARKS="1", PYTHONPATH=paths).split()[-1]) > 60


def test_the_wheel_has_both_packages_whole(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    for folder in (ROOT / "src", ROOT / "kernels"):
        assert {
            path.relative_to(folder).as_posix()
            for pattern in ("*.py", "*.pyi", "py.typed")
            for path in folder.rglob(pattern)
        } <= packed
