import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import viewfuse as vf
from viewfuse.report import figures
from viewfuse.report.dots import FULL_AREA

RNG = np.random.default_rng(0)
TYPES = RNG.permutation(150) % 3
COUNTS = RNG.poisson(
    3.0 ** ((np.arange(60) + TYPES[:, None]) % 3) * RNG.lognormal(0, 0.5, (150, 1))
)
PROTEIN = RNG.normal(5 * TYPES[:, None], 1, (150, 2))
PROTEIN[:20] = np.nan
FEATURES = [[f"G{gene}" for gene in range(60)], ["G0", r"$\x$"]]
VIEWS = vf.Views({"rna": sparse.csr_array(COUNTS), "adt": PROTEIN}, features=FEATURES)


@pytest.fixture(scope="module")
def model():
    return vf.ViewFuse(3, preparation={"rna": "counts"}).fit(VIEWS).rename({1: "B"})


def drawn(model, features=None):
    ax = vf.plots.dot_plot(model, VIEWS, features, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return ax, [label.get_text() for label in ax.get_xticklabels()]


def test_dots_show_the_share_and_the_scaled_mean(model):
    ax, names = drawn(model, ["G1", r"$\x$"])
    assert names == ["G1", r"$\x$"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "B", "2"]
    totals = COUNTS.sum(axis=1)
    values = pd.DataFrame(
        {0: np.log1p(COUNTS[:, 1] / totals * np.median(totals)), 1: PROTEIN[:, 1]}
    )
    means = values.groupby(model.labels_).mean()
    shares = (values != 0).where(values.notna()).astype(float).groupby(model.labels_).mean()
    dots = ax.collections[0]
    assert_allclose(dots.get_sizes() / FULL_AREA, shares.to_numpy().ravel())
    scaled = (means - means.min()) / (means.max() - means.min())
    assert_allclose(dots.get_array(), scaled.to_numpy().ravel(), atol=0.01)


def test_features_are_chosen_by_name_or_as_markers(model):
    assert drawn(model, "G0")[1] == ["G0 (rna)", "G0 (adt)"]
    assert drawn(model, ["adt:G0"])[1] == ["G0"]
    assert len(set(drawn(model)[1])) == 15
    with pytest.raises(vf.InputError, match=r"no feature.*'g12'.*Did you mean 'G12'"):
        drawn(model, ["G1", "g12"])


def test_the_report_draws_counts_unasked_and_any_features_on_request(model):
    def names(model, views, **options):
        return [plot.name for plot in figures._plots(vf.explain(model, views, **options))]

    assert "dots" in names(model, VIEWS)
    proteins = VIEWS.select("adt")[20:]
    alone = vf.ViewFuse(3).fit(proteins)
    assert "dots" not in names(alone, proteins)
    assert "dots" in names(alone, proteins, dot_features=["G0"])
    with pytest.raises(vf.InputError, match="no feature named 'G1'"):
        names(alone, proteins, dot_features=["G1"])
