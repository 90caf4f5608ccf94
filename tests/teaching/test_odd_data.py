"""Every result has questions, so whatever can be fitted must also be asked about and taught."""

import numpy as np
import pytest
from scipy import sparse

import viewfuse as vf

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
CASES = {
    "three samples": (2, lambda: [RNG.normal(size=(3, 4)), RNG.normal(size=(3, 2))]),
    "as many clusters as samples": (6, lambda: RNG.normal(size=(6, 4))),
    "one cluster": (1, lambda: RNG.normal(size=(40, 4))),
    "one feature": (3, lambda: RNG.normal(size=(60, 1))),
    "few distinct rows": (2, lambda: RNG.integers(2, size=(200, 2))),
    "sparse": (3, lambda: sparse.random_array((80, 300), density=0.05, rng=0).tocsr()),
    "absent views": (3, lambda: vf.datasets.make_views(120, 3, absent=0.6)),
    "tissue": (3, lambda: vf.datasets.make_tissue(200, 3)),
}


@pytest.mark.parametrize("case", CASES)
def test_it_can_be_asked_taught_and_written(case, tmp_path):
    k, make = CASES[case]
    data = make()
    model = vf.ViewFuse(k).fit(data)
    rows = model.ask(data, 4)
    assert len(set(rows)) == len(rows) > 1
    for known in ({rows[0]: "only"}, {row: f"kind {at % 2}" for at, row in enumerate(rows)}):
        taught = model.teach(data, known)
        assert taught.names_[taught.labels_[list(known)]].tolist() == list(known.values())
        np.testing.assert_array_equal(taught.predict(data), taught.labels_)
        assert np.isfinite(taught.probabilities_).all()
        assert not set(taught.ask(data, 4)) & set(known)
    everyone = model.teach(data, [f"was {label}" for label in model.labels_])
    assert not len(everyone.ask(data, 4))
    summary = vf.write_results(everyone.at_level(1), data, tmp_path, report=False)
    assert summary["n_clusters"] == 1
