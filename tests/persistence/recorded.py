"""Models that a release saved, each with new samples and what that release said of them.

A format's folder has a model file for each case, and "recorded.npz" with the new samples and the
outputs. The format's module of cases made them, and says how to put the samples as questions.
"""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import viewfuse as vf

NOT_TUNABLE = {"FORMAT_VERSION", "CACHE_LINE"}


class Release(NamedTuple):
    folder: Path
    cases: dict  # for each model file: the kind of data, the estimator and its parameters
    questions: Callable  # from the arrays of a kind of data to new samples, by name

    def load(self, case):
        return vf.load(self.folder / f"{case}.npz")

    def arrays(self, prefix):
        arrays = _read(self.folder / "recorded.npz")
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    def asked(self, case):
        return self.questions(self.arrays(f"data/{self.cases[case][0]}/"))

    def assert_assigns_as_recorded(self, model, case, leave_out=()):
        for question, views in self.asked(case).items():
            if question in leave_out:
                continue
            assigned, recorded = model.assign(views), self.arrays(f"{case}/{question}/")
            assert recorded
            for name, expected in recorded.items():
                np.testing.assert_allclose(
                    getattr(assigned, name), expected, atol=1e-4, err_msg=f"{question}/{name}"
                )

    def assert_gives_recorded_outputs(self, model, case, leave_out=()):
        self.assert_assigns_as_recorded(model, case, leave_out)
        recorded = self.arrays(f"{case}/")
        np.testing.assert_array_equal(model.view_weights_, recorded["view_weights"])
        # `score` is today's validity index and no part of the file, so its record does not apply.
        views, labels = self.asked(case)["whole"], recorded["whole/labels"]
        assert model.score(views) > model.judge(views, np.roll(labels, 1))


def saved_again(model, folder):
    vf.save(model, folder / "model.npz", overwrite=True)
    return vf.load(folder / "model.npz")


def scale_every_constant(factor, monkeypatch):
    """Returns how many there are."""
    changed = 0
    for module in [module for name, module in sys.modules.items() if name.startswith("viewfuse.")]:
        for name, value in list(vars(module).items()):
            if name.isupper() and type(value) in (int, float) and name not in NOT_TUNABLE:
                new = value * factor if isinstance(value, float) else max(round(value * factor), 1)
                monkeypatch.setattr(module, name, new)
                changed += 1
    return changed


@cache
def _read(path):
    with np.load(path) as archive:
        return dict(archive)
