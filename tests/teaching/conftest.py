import numpy as np
import pytest

import viewfuse as vf


@pytest.fixture(scope="session")
def views():
    made = vf.datasets.make_views(400, 4, (12, 20), proportions=[4, 3, 2, 1])
    ids = [f"sample-{row}" for row in range(len(made))]
    truth = np.array(["B", "T", "NK", "Mono"], object)[made.truth]
    return vf.Views(made.tables, names=["rna", "protein"], ids=ids, truth=truth)


@pytest.fixture(scope="session")
def model(views):
    return vf.ViewFuse(4).fit(views)


@pytest.fixture(scope="session")
def taught(model, views):
    return model.teach(views, {views.ids[row]: views.truth[row] for row in model.ask(views, 12)})


@pytest.fixture
def assert_consistent(tmp_path):
    """Labels, names, predictions, levels and the model file must all tell the same story."""

    def check(model, views):
        k = model.n_clusters_
        assert len(set(model.names_)) == len(model.names_) == k
        assert k in model.levels_
        np.testing.assert_array_equal(model.labels_at(k), model.labels_)
        if k > 1:
            assert (model.second_labels_ != model.labels_).all()
        assert ((model.confidence_ >= 0) & (model.confidence_ <= 1)).all()
        cuts = [model.labels_at(level) for level in range(1, k + 4)]
        for coarse, fine in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
            assert len(set(zip(coarse, fine, strict=True))) == len(set(fine))

        vf.save(model, tmp_path / "model.npz", overwrite=True)
        loaded = vf.load(tmp_path / "model.npz")
        assert (loaded.levels_, loaded.model_.edits) == (model.levels_, model.model_.edits)
        for each in (model, loaded):
            assigned = each.assign(views)
            np.testing.assert_array_equal(each.predict(views), model.labels_)
            np.testing.assert_array_equal(assigned.names, model.names_[model.labels_])
            np.testing.assert_array_equal(assigned.level_labels, model.level_labels_)
            np.testing.assert_array_equal(each.labels_at(k + 2, views), model.labels_at(k + 2))
            np.testing.assert_allclose(assigned.confidence, model.confidence_, atol=1e-3)
            np.testing.assert_allclose(assigned.embedding, model.embedding_, atol=1e-3)
            if model.probabilities_ is not None:
                assert assigned.probabilities.shape == (len(views), k)
                np.testing.assert_allclose(assigned.probabilities.sum(axis=1), 1, atol=1e-4)

    return check
