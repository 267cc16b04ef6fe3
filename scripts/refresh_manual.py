"""Run the manual's examples, and write what they print and draw back into the manual.

The `python` blocks of a page run in order, in an empty folder. A `text` block right after one of them holds what it
printed, and an image right after that shows the figure that it drew. An `sh` block of one dimscan command runs too, if
a `text` block follows it. Examples that draw take their cells from `dimscan.datasets`.

Run this in the environment that `scripts/test` makes: `.venv/bin/python scripts/refresh_manual.py`.
"""

import argparse
import contextlib
import io
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import pyplot
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
DOTS_PER_INCH = 110
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^]]*\]\((?P<picture>[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)


def run_python(code: str, variables: dict[str, Any], page: Path) -> str:
    """Return what the code prints. Tables are laid out for one width, whatever the terminal's."""
    layout = pd.option_context("display.width", 120, "display.max_columns", 20)
    with layout, contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, f"an example in {page.name}", "exec"), variables)
    return printed.getvalue()


def run_command(line: str) -> str:
    """Return what a line such as `dimscan score ...` prints."""
    command = [sys.executable, "-m", *shlex.split(line)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def save_picture(path: Path) -> None:
    """Save the open figure with a palette, which takes a third of the space."""
    if len(pyplot.get_fignums()) != 1:
        raise ValueError(f"the example above {path.name} must draw exactly one figure")
    full_colour = io.BytesIO()
    pyplot.savefig(full_colour, format="png", dpi=DOTS_PER_INCH)
    path.parent.mkdir(parents=True, exist_ok=True)
    with Image.open(full_colour) as picture:
        picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def refresh_page(page: Path, destination: Path) -> None:
    """Write the page to `destination` with new outputs, and its pictures where it links to them."""
    text = page.read_text(encoding="utf-8")
    variables: dict[str, Any] = {}
    pieces = []
    copied_up_to = 0
    for example in EXAMPLE.finditer(text):
        shows_output = example["output"] is not None
        if example["language"] == "python":
            printed = run_python(example["code"], variables, page)
        elif shows_output and example["code"].startswith("dimscan "):
            printed = run_command(example["code"])
        else:
            continue
        if shows_output:
            pieces.append(text[copied_up_to : example.start("output")])
            pieces.extend(f"{line.rstrip()}\n" for line in printed.splitlines())
            copied_up_to = example.end("output")
        if example["picture"] is not None:
            save_picture(destination.parent / example["picture"])
        pyplot.close("all")
    if variables and "dimscan" not in variables:
        raise ValueError(f"the examples in {page.name} never import dimscan")
    pieces.append(text[copied_up_to:])
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_text("".join(pieces), encoding="utf-8", newline="\n")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", type=Path, help="by default README.md and every page in docs/")
    parser.add_argument("--out", type=Path, default=ROOT, help="a folder to write to, in place of the repository")
    options = parser.parse_args(arguments)
    pages = [page.resolve() for page in options.pages] or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    output_folder = options.out.resolve()
    matplotlib.use("agg")
    for page in pages:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
            refresh_page(page, output_folder / page.relative_to(ROOT))


if __name__ == "__main__":
    main()
