import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

import viewfuse as vf
from viewfuse import InputError
from viewfuse.methods import SNF, CoRegSpectral, MultiNMF
from viewfuse.pipeline import apply
from viewfuse.preprocess.imputation import ImputeByRegression
from viewfuse.preprocess.kinds import ViewSpec, spec_of
from viewfuse.preprocess.pca import fit_pca
from viewfuse.preprocess.recipes import NON_NEGATIVE, STANDARD, Preset, Recipe
from viewfuse.preprocess.scaling import fit_scaling

rng = np.random.default_rng(0)
CORRELATED = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 30)) + rng.normal(size=(300, 30))
DEPTHS = rng.lognormal(0, 0.5, (300, 1))
EXAMPLES = {
    "sparse counts": rng.poisson(0.05, (300, 200)),
    "abundances": rng.poisson(DEPTHS * rng.lognormal(-1, 1, 200)),
    "compositions": rng.poisson(DEPTHS * rng.lognormal(4, 1, 30)),
    "skewed": np.exp(CORRELATED / CORRELATED.std(axis=0)),
    "mixed": np.hstack([CORRELATED * np.tile([1, 1e4], 15), np.exp(CORRELATED[:, :1])]),
    "intensities": CORRELATED + 20,
    "binary": CORRELATED > 0,
    "continuous": CORRELATED,
    "reduced": PCA(10).fit_transform(CORRELATED),
}
COUNTS = ("sparse counts", "abundances", "compositions")
PRESETS = [STANDARD, NON_NEGATIVE]
PRESETS += [baseline.presets["paper"] for baseline in (SNF, CoRegSpectral, MultiNMF)]


def scale(table, recipe):
    return fit_scaling(table, ViewSpec("continuous"), Preset.always(recipe), "v")


def dense(table):
    return table.toarray() if sparse.issparse(table) else table


@pytest.mark.parametrize("example", EXAMPLES)
def test_counts_are_told_from_values_in_any_storage(example):
    kinds = {spec_of(store(EXAMPLES[example])).kind for store in (np.asarray, sparse.csr_array)}
    assert kinds == {"counts" if example in COUNTS else "continuous"}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("example", EXAMPLES)
def test_scaling_gives_unit_variance_whatever_the_storage_batch_or_unit(example, preset):
    table = EXAMPLES[example]
    spec = spec_of(table)
    fitted = fit_scaling(table, spec, preset, "v")
    steps, scaled = fitted.steps, fitted.table
    assert scaled.dtype == np.float32
    assert sparse.issparse(scaled) == (example == "sparse counts")
    assert dense(scaled).var(axis=0).sum() == pytest.approx(1, rel=1e-3)
    np.testing.assert_allclose(dense(apply(steps, table[:1])), dense(scaled)[:1], atol=1e-5)
    # Sparse values that are not whole are weights, such as TF-IDF, and keep their totals.
    units = (1e150,) if example == "sparse counts" else (1e150, 1e-150)
    for same in (sparse.csr_array(table), *(table * unit for unit in units)):
        again = fit_scaling(same, spec, preset, "v").table
        np.testing.assert_allclose(dense(again), dense(scaled), atol=1e-4)


def test_amounts_are_logged_and_other_values_only_lose_their_tails():
    logged = scale(np.exp(CORRELATED), Recipe("arcsinh", "standard")).table
    assert np.corrcoef(logged[:, 0], CORRELATED[:, 0])[0, 1] > 0.97
    with_outlier = np.vstack([CORRELATED, np.full(30, 1e6)]) + 50
    kept = scale(with_outlier, Recipe("arcsinh", "standard")).table
    assert np.corrcoef(kept[:-1, 0], CORRELATED[:, 0])[0, 1] > 0.98
    assert kept[:-1, 0].std() > 0.4 * kept[:, 0].std()


def test_a_large_offset_does_not_cost_precision():
    recipe = Recipe(columns="standard")
    shifted, plain = (scale(CORRELATED + c, recipe).table for c in (1e9, 0))
    np.testing.assert_allclose(shifted, plain, atol=1e-5)


def test_a_missing_value_becomes_its_columns_mean():
    table = CORRELATED.copy()
    table[:5, 0] = table[:, 1] = np.nan
    scaled = scale(table, Recipe(columns="range")).table
    np.testing.assert_allclose(scaled[:5, 0], scaled[5:, 0].mean(), rtol=1e-5)
    assert not scaled[:, 1].any()


def test_a_column_in_large_units_does_not_rule_its_view():
    table = CORRELATED * np.r_[1e8, np.ones(29)]
    assert scale(table, Recipe(columns="pareto")).table[:, 0].var() < 0.3


def test_reduction_is_partly_whitened_pca_and_drops_a_flat_tail():
    scaled = scale(CORRELATED, Recipe())
    reduction, scores = fit_pca(scaled, 4, 0.5, seed=0)
    pca = PCA(4).fit(CORRELATED)
    expected = pca.transform(CORRELATED) / np.sqrt(pca.singular_values_)
    expected /= np.sqrt(expected.var(axis=0).sum())
    np.testing.assert_allclose(np.abs(scores), np.abs(expected), atol=1e-3)
    np.testing.assert_allclose(apply([*scaled.steps, reduction], CORRELATED), scores, atol=1e-5)
    trimmed = fit_pca(scaled, 30, 0.5, seed=0, drops_noise=True)
    assert trimmed.scores.shape[1] == 3 * (4 + 2)


def test_a_dense_view_past_the_limit_is_refused_before_it_is_copied():
    table = np.broadcast_to(np.uint8(1), (2**16, 2**15))
    views = vf.Views({"huge": table})
    tracemalloc.start()
    with pytest.raises(InputError, match=r"'huge'.*max_samples"):
        vf.ViewFuse(2, max_samples=10**6).fit(views)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


@pytest.mark.parametrize("n_patterns", [3, 300])
def test_imputation_equals_a_ridge_regression_for_each_row(n_patterns):
    rng = np.random.default_rng(0)
    scores = (
        rng.normal(size=(300, 4)) @ rng.normal(size=(4, 60)) + rng.normal(size=(300, 60))
    ).astype("f4")
    covariance, column_views = np.cov(scores.T).astype("f4"), np.arange(60) // 3
    present = (rng.random((n_patterns, 20)) < 0.6)[np.arange(300) % n_patterns]
    is_known = present[:, column_views]
    found = ImputeByRegression(column_views, covariance, 2.0)(present, scores * is_known)
    for row, known in enumerate(is_known):
        system = covariance[known][:, known] + 2 * np.eye(known.sum())
        expected = covariance[~known][:, known] @ np.linalg.solve(system, scores[row, known])
        np.testing.assert_allclose(found[row, ~known], expected, atol=1e-3)
