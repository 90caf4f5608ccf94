"""Files of format 1 give the outputs that their release recorded."""

from pathlib import Path

import numpy as np
import pytest

import viewfuse as vf
from tests.persistence.recorded import CASES, read

FOLDER = Path(__file__).parent / "format_1"


def assert_gives_recorded_outputs(model, case):
    questions, recorded = read(FOLDER, case)
    for question, views in questions.items():
        for name, output in model.assign(views)._asdict().items():
            expected = recorded[f"{question}/{name}"]
            np.testing.assert_allclose(output, expected, atol=1e-4, err_msg=f"{question}/{name}")
    np.testing.assert_array_equal(model.view_weights_, recorded["view_weights"])
    assert model.score(questions["whole"]) == pytest.approx(recorded["score"], abs=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_recorded_outputs_come_back_also_after_saving_again(case, tmp_path):
    model = vf.load(FOLDER / f"{case}.npz")
    assert_gives_recorded_outputs(model, case)
    vf.save(model, tmp_path / "model.npz")
    assert_gives_recorded_outputs(vf.load(tmp_path / "model.npz"), case)
