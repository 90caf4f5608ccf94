"""Saved models give the outputs that were recorded, whatever has changed in the code since."""

import pytest

import viewfuse as vf
from tests.persistence.cases_1 import CASES, RELEASE
from tests.persistence.recorded import saved_again, scale_every_constant


@pytest.mark.parametrize("case", CASES)
def test_recorded_outputs_come_back_also_after_saving_again(case, tmp_path):
    model = RELEASE.load(case)
    RELEASE.assert_gives_recorded_outputs(model, case)
    RELEASE.assert_gives_recorded_outputs(saved_again(model, tmp_path), case)


@pytest.mark.parametrize("case", CASES)
def test_a_model_that_cannot_judge_novelty_does_not_say_not_novel(case):
    assigned = RELEASE.load(case).assign(RELEASE.asked(case)["whole"])
    assert assigned.novel is assigned.novelty is None


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_no_constant_of_any_module_changes_what_a_saved_model_says(factor, tmp_path, monkeypatch):
    for case in CASES:
        vf.save(RELEASE.load(case), tmp_path / f"{case}.npz")
    assert scale_every_constant(factor, monkeypatch) > 50
    for case in CASES:
        for model in (RELEASE.load(case), vf.load(tmp_path / f"{case}.npz")):
            RELEASE.assert_assigns_as_recorded(model, case)
