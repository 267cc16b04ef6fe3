"""Time and peak memory of each feature. `setup` makes one call, so that compilation is not measured."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimscan

from . import doors, workloads


class _Measured(ABC):
    timeout = 300
    call: Callable[[], Any]

    @abstractmethod
    def make(self, name: str) -> Callable[[], Any]: ...

    def scratch(self) -> Path:
        """A folder that lasts as long as this object."""
        self.folder = getattr(self, "folder", None) or tempfile.TemporaryDirectory()
        return Path(self.folder.name)

    def setup(self, name: str) -> None:
        self.call = self.make(name)
        self.call()

    def time_call(self, _: str) -> None:
        self.call()

    def peakmem_call(self, _: str) -> None:
        self.call()


class Score(_Measured):
    params = (*workloads.DENSE, *workloads.SPARSE)

    def make(self, name: str) -> Callable[[], Any]:
        return partial(dimscan.score, *(workloads.DENSE | workloads.SPARSE)[name]())

    def track_lms_smi(self, _: str) -> float:
        return float(self.call().summary()["LMS-SMI"])


class Interfaces(_Measured):
    params = ("SMI alone", "ASC alone", "benchmark class", "five label columns", "700 cells", "explain")

    def make(self, name: str) -> Callable[[], Any]:
        x, labels = workloads.latent(700, 50, 10) if name == "700 cells" else workloads.latent()
        columns = {shift: np.roll(labels.cat.codes, shift) for shift in range(5)}
        return {
            "SMI alone": lambda: dimscan.metrics.discrete_scaled_mutual_info_score(x, labels),
            "ASC alone": lambda: dimscan.metrics.spearman_correlation_score(x, labels),
            "benchmark class": lambda: dimscan.metrics.DiscreteDisentanglementBenchmark(x, labels).evaluate(),
            "five label columns": lambda: dimscan.compare(x, columns, chance=False),
            "700 cells": lambda: dimscan.score(x, labels),
            "explain": lambda: dimscan.explain(x, labels),
        }[name]


class Uncertainty(_Measured):
    params = ("plain", "chance", "20 splits", "within donors", "between donors")

    def make(self, name: str) -> Callable[[], Any]:
        x, labels = workloads.with_tiny_classes()
        if name.endswith("donors"):
            donors = np.random.default_rng(0).integers(40, size=len(x))
            return partial(dimscan.score, x, labels if name == "within donors" else donors % 2, groups=donors)
        return partial(dimscan.score, x, labels, chance=name == "chance", n_splits=20 * (name == "20 splits"))


class ManyClasses(_Measured):
    """Small inputs on which the default settings have much to do."""

    params = ("chance, 300 classes", "chance, 30 cells", "explain, 1,000 classes")

    def make(self, name: str) -> Callable[[], Any]:
        shrink = min(workloads.SHRINK, 50)
        if name.startswith("explain"):
            return partial(dimscan.explain, *workloads.even_classes(20_000 // shrink, 32, 1_000 // shrink))
        cells, classes = (30, 2) if name.endswith("cells") else (3_000 // shrink, 300 // shrink)
        return partial(dimscan.score, *workloads.even_classes(cells, 2_000 // shrink, classes), chance=True)


class Rerun(_Measured):
    params = ("100 small runs, all finished",)

    def make(self, name: str) -> Callable[[], Any]:
        rows = []
        for number in range(100 // workloads.SHRINK or 2):
            x, labels = workloads.even_classes(1_000, 16, 8, seed=number)
            pd.DataFrame(x).add_prefix("z").assign(type=labels).to_parquet(path := self.scratch() / f"{number}.parquet")
            rows.append({"file": path, "dataset": number % 5, "method": f"m{number // 5 % 4}", "seed": number // 20})
        return partial(dimscan.benchmark, pd.DataFrame(rows), "type", out=self.scratch() / "out")


class Factors(_Measured):
    params = ("complete", "each with gaps")

    def make(self, name: str) -> Callable[[], Any]:
        x, factors = workloads.with_factors()
        if name == "each with gaps":
            frame = pd.DataFrame(factors)
            factors = frame.where(np.random.default_rng(0).random(frame.shape) > 0.01)
        return partial(dimscan.score_factors, x, factors)


class Joining(_Measured):
    params = ("1,000 saved results",)

    def make(self, name: str) -> Callable[[], Any]:
        scores = dimscan.score(*workloads.latent(2_000, 64, 30), chance=True, n_splits=20)
        paths = [self.scratch() / f"{number}.npz" for number in range(1000 // workloads.SHRINK)]
        for number, path in enumerate(paths):
            about = {"dataset": number % 10, "method": number // 10 % 20, "seed": number // 200}
            dimscan.Comparison({(number, "type"): scores}, descriptions={(number, "type"): about}).save(path)
        return lambda: dimscan.concat(paths).aggregate()


class Doors(_Measured):
    params = tuple(doors.DOORS)

    def make(self, name: str) -> Callable[[], Any]:
        return doors.DOORS[name](self.scratch()).call


class OutOfCore(_Measured):
    params = ("100MB", "1GB")

    def make(self, name: str) -> Callable[[], Any]:
        x, labels = workloads.latent()
        np.save(path := self.scratch() / "latent.npy", x)
        return partial(dimscan.score, path, labels, max_memory=name)


class LeaveOneOut(_Measured):
    params = workloads.CIRCUITS

    def make(self, name: str) -> Callable[[], Any]:
        model, rows = workloads.circuit(name)
        return partial(
            dimscan.evidence.weight_of_evidence_leave_one_out, model, y_index=64, y_value=0, x_instance=rows, n=1000
        )
