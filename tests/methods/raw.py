"""Made-up raw measurements. Each maker takes a seed, which also picks sizes and distributions."""

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA


def start(seed, sizes=(150, 400, 900)):
    rng, k = np.random.default_rng(seed), (3, 4, 5)[seed % 3]
    return rng, rng.integers(k, size=sizes[seed % 3])


def blobs(rng, truth, width, separation=1.0):
    centres = separation * rng.normal(size=(truth.max() + 1, width))
    return centres[truth] + rng.normal(size=(len(truth), width))


def expected_counts(rng, truth, width, level, effect):
    """Abundances over orders of magnitude, a tenth of which differ between types."""
    differs = rng.random((truth.max() + 1, width)) < 0.1
    profiles = level * rng.lognormal(0, 1.2, width) * np.exp(effect * differs)
    two_depths = rng.choice([1, 3], (len(truth), 1))
    return profiles[truth] * two_depths * rng.lognormal(0, 0.3, (len(truth), 1))


def overdispersed(rng, means):
    return rng.poisson(means * rng.gamma(10, 0.1, means.shape))


def bulk_counts(seed):
    rng, truth = start(seed)
    return [overdispersed(rng, expected_counts(rng, truth, 600, 50, 0.5))], truth


def plate_counts(seed):
    rng, truth = start(seed)
    return [overdispersed(rng, expected_counts(rng, truth, 900, 0.8, 0.8))], truth


def droplet_counts(seed):
    rng, truth = start(seed)
    return [sparse.csr_array(rng.poisson(expected_counts(rng, truth, 2000, 0.06, 1.2)))], truth


def estimated_counts(seed):
    rng, truth = start(seed)
    counts = overdispersed(rng, expected_counts(rng, truth, 400, 20, 0.6))
    return [counts * rng.uniform(0.9, 1.1, counts.shape)], truth


def antibody_counts(seed):
    rng, truth = start(seed)
    width = (10, 16, 40)[seed % 3]
    is_marker = np.arange(width) % (truth.max() + 1) == truth[:, None]
    depths = rng.lognormal(0, 0.9, (len(truth), 1))
    return [overdispersed(rng, 30 * (1 + 3 * is_marker) * depths)], truth


def pixels(seed):
    """Brightness is all that tells the groups apart."""
    rng, truth = start(seed)
    pattern = 1 + 0.8 * np.sin(np.arange(100) / 3)
    values = 30 * (1 + truth[:, None]) * pattern + rng.normal(0, 15, (len(truth), 100))
    return [values.clip(0, 255).round()], truth


def scores(seed):
    rng, truth = start(seed)
    severity = (truth[:, None] + 1) / (truth.max() + 2)
    return [rng.binomial((4, 10, 40)[seed % 3], severity, (len(truth), 30))], truth


def spectra(seed):
    rng, truth = start(seed)
    channels = np.arange(300)[:, None]
    peaks = 20 + 500 * np.exp(-(((channels - rng.uniform(0, 300, 8)) / 6) ** 2)).sum(axis=1)
    means = (1 + truth[:, None]) * peaks * rng.normal(1, 0.02, (len(truth), 1))
    return [means * rng.lognormal(0, 0.05, means.shape)], truth


def outvoted_by_a_factor(seed):
    rng, truth = start(seed)
    factor = (0.3, 1, 0.6)[seed % 3] * rng.normal(size=(len(truth), 1))
    noisy = [factor * rng.normal(size=w) + rng.normal(size=(len(truth), w)) for w in (40, 80)]
    return [blobs(rng, truth, 50), *noisy], truth


def outvoted_by_a_batch(seed):
    rng, truth = start(seed)
    batch = rng.integers(2, size=len(truth))
    return [blobs(rng, truth, 50), *(blobs(rng, batch, w, 0.6) for w in (40, 80))], truth


def complementary_views(seed):
    rng, truth = start(seed)
    side = rng.integers(2, size=len(truth))
    tables = [blobs(rng, side, 50), blobs(rng, side, 30), blobs(rng, truth, 40)]
    return tables, 2 * truth + side


def an_unrelated_view_with_fewer_groups(seed):
    rng, truth = start(seed)
    sex = rng.integers(2, size=len(truth))
    return [blobs(rng, truth, 30, 0.8), blobs(rng, truth, 40, 0.8), blobs(rng, sex, 50)], truth


def true_zeros(seed):
    """Only the second view tells group 0, which has no changes at all, from group 1."""
    rng, truth = start(seed)
    changes = rng.normal(size=(truth.max() + 1, 60))[truth] + rng.normal(0, 0.3, (len(truth), 60))
    changes[truth == 0] = 0
    return [blobs(rng, np.maximum(truth, 1), 50), changes], truth


def failed_assays(seed):
    """Also where failure is likelier in one type."""
    (antibodies,), truth = antibody_counts(seed)
    rng = np.random.default_rng(seed)
    risk = (0.015, 0.1, 0.25 * (truth == 0))[seed % 3]
    antibodies[rng.random(len(truth)) < risk] = 0
    return [rng.poisson(expected_counts(rng, truth, 1500, 0.1, 1.5)), antibodies], truth


def missing_value_codes(seed):
    rng, truth = start(seed)
    table = blobs(rng, truth, 40) + (0, 8, 0)[seed % 3]
    for code in ((-999,), (-99, 9999), (-9999, -9998))[seed % 3]:
        table[rng.random(table.shape) < 0.01] = code
    return [table], truth


def negative_intensities(seed):
    rng, truth = start(seed)
    table = np.exp(6 + 1.5 * blobs(rng, truth, 40, 0.9))
    if seed % 3 == 2:  # a background was subtracted
        return [table - np.quantile(table, 0.1)], truth
    table[3, 5] = (-1, -0.37)[seed % 3]
    return [table], truth


def mixed_units(seed):
    rng, truth = start(seed)
    small = (1e-3, 0.05, 1)[seed % 3] * blobs(rng, truth, (6, 12, 30)[seed % 3], 2.5)
    large = 1e3 * rng.normal(size=(len(truth), (4, 20, 120)[seed % 3]))
    return [np.hstack([large, small]) + (7, 0, 1e4)[seed % 3]], truth


def corrected_components(seed):
    """A few strong components hold the groups. Scaled like features, they would drown."""
    rng, truth = start(seed)
    leading = PCA(truth.max()).fit_transform(blobs(rng, truth, 30))
    noise = rng.normal(size=(len(truth), 45)) * np.geomspace(2, 0.3, 45)
    components = np.hstack([5 * leading / leading.std(axis=0), noise])
    return [components + rng.normal(0, 0.3, components.shape[1])], truth


def small_remote_group(seed):
    rng = np.random.default_rng(seed)
    n, n_large, width = ((3000, 1, 30), (800, 2, 3), (2000, 3, 10))[seed % 3]
    truth = np.where(np.arange(n) < n // 100, n_large, rng.integers(n_large, size=n))
    centres = np.vstack([7 * np.eye(n_large, width), np.full(width, -14 / width**0.5)])
    return [centres[truth] + rng.normal(size=(n, width)) for _ in range(2)], truth


def repeated_rows(seed):
    """Weak groups, in which a few samples were entered many times."""
    rng, truth = start(seed)
    rows = np.r_[: len(truth), np.repeat(np.arange(5), len(truth) // 8)]
    return [blobs(rng, truth, width, 0.7)[rows] for width in (30, 40)], truth[rows]


DEPTH = [bulk_counts, plate_counts, droplet_counts, estimated_counts, antibody_counts]
NO_DEPTH = [pixels, scores, spectra]
PREPARATION = [
    true_zeros,
    failed_assays,
    missing_value_codes,
    negative_intensities,
    mixed_units,
    corrected_components,
    repeated_rows,
]
WEIGHTS = [
    outvoted_by_a_factor,
    outvoted_by_a_batch,
    complementary_views,
    an_unrelated_view_with_fewer_groups,
]
