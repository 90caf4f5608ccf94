"""Model files: exact, private, and lasting."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import viewfuse as vf
from viewfuse.fitting.assembly import Learned
from viewfuse.methods import METHODS
from viewfuse.methods.base import MultiViewClustering
from viewfuse.persistence import model_file
from viewfuse.persistence.archive import read_archive, write_archive

FIXTURES = Path(__file__).parent / "format_1"


def patients():
    """Made by arithmetic alone, so that the fixtures never depend on a random generator."""
    rows, truth = np.arange(60)[:, None], np.arange(60) % 3
    noise = np.sin(rows * 12.9898 + np.arange(6) ** 2 * rows * 78.233)
    levels = 4 * np.eye(3)[truth].repeat(2, axis=1) + noise
    counts = (np.arange(60) == 20 * truth[:, None] + rows % 4) * (1 + rows % 7)
    counts += np.arange(60) == 20 * truth[:, None] + 10
    features = [[f"gène {j}" for j in range(5)] + ["x" * 5000], None]
    ids = [f"secret-patient-{row}" for row in range(60)]
    return vf.Views({"levels": levels, "counts": counts}, ids=ids, features=features, truth=truth)


@pytest.fixture
def path(tmp_path):
    vf.save(vf.ViewFuse(3).fit(patients()), tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_model_gives_identical_results_and_holds_no_ids(method, tmp_path):
    views = patients()
    model = METHODS[method](preparation={"levels": "continuous"}).fit(views[:45])
    vf.save(model, tmp_path / "model")
    loaded = vf.load(tmp_path / "model")
    for before, after in zip(model.assign(views), loaded.assign(views), strict=True):
        np.testing.assert_array_equal(before, after)
    assert loaded.get_params() == model.get_params()
    assert loaded.schema_ == model.schema_
    assert loaded.preparation_ == model.preparation_
    assert loaded.k_choice_.best == loaded.n_clusters_
    assert b"secret-patient" not in (tmp_path / "model").read_bytes()
    np.testing.assert_array_equal(clone(loaded).fit(views[:45]).labels_, model.labels_)


@pytest.mark.parametrize("method", ["viewfuse", "mvdale-nmf", "lre-lamvsc", "mvcge"])
def test_version_1_files_still_predict_the_same(method):
    model, views = vf.load(FIXTURES / f"v1-{method}.npz"), patients()
    expected = json.loads((FIXTURES / "v1-expected.json").read_text())[method]
    new = model.assign(views[45:])
    assert new.labels.tolist() == expected["labels"]
    np.testing.assert_allclose(new.confidence, expected["confidence"], atol=2e-3)
    assert vf.metrics.score(views.truth[45:], new.labels)["accuracy"] == 1
    assert model.predict(views[45].select("counts")) == new.labels[0]


def test_a_method_that_returns_labels_and_an_embedding_needs_only_to_be_listed(
    tmp_path, monkeypatch
):
    class Halves(MultiViewClustering):
        method_name = "halves"

        def learn(self, reduced, k, rng):
            self.own_embedding_ = np.tanh(9 * reduced.joint.scores[:, :2])
            return Learned((self.own_embedding_[:, 0] > 0).astype(int), self.own_embedding_)

    views = patients()
    model = Halves(2).fit(views)
    np.testing.assert_allclose(
        np.sort(model.embedding_, 0), np.sort(model.own_embedding_, 0), atol=1e-4
    )
    assert vf.metrics.score(model.embedding_[:, 0] > 0, model.labels_)["accuracy"] == 1
    with pytest.raises(vf.InputError, match="List the method"):
        vf.save(model, tmp_path / "model.npz")
    monkeypatch.setitem(METHODS, "halves", Halves)
    assert vf.write_results(model, views, tmp_path)["method"] == "halves"
    np.testing.assert_array_equal(vf.load(tmp_path / "model.npz").predict(views), model.labels_)


def test_new_columns_and_levels_match_in_any_letter_case():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=["age", "Cd4", "CD4"])
    frame["site"] = rng.choice(["north", "south", "west"], 40)
    model = vf.ViewFuse(3).fit({"clinic": frame})
    typed = frame[:2].assign(site=frame["site"].str.upper()).iloc[:, ::-1]
    typed = typed.rename(columns={"age": "Age", "site": "Site"})
    np.testing.assert_allclose(model.transform({"new": typed}), model.embedding_[:2], atol=1e-4)


def test_an_infinite_parameter_is_saved_as_valid_json(tmp_path):
    vf.save(vf.LRELAMVSC(3, temperature=np.inf).fit(patients()), tmp_path / "model.npz")
    assert vf.load(tmp_path / "model.npz").temperature == np.inf
    assert b"Infinity" not in (tmp_path / "model.npz").read_bytes()


def test_replacing_takes_permission(path):
    model = vf.ViewFuse(2).fit(patients())
    with pytest.raises(vf.InputError, match="overwrite=True"):
        vf.save(model, path)
    assert vf.load(path).n_clusters_ == 3
    vf.save(model, path, overwrite=True)
    assert vf.load(path).n_clusters_ == 2


def test_a_save_that_fails_half_way_leaves_the_earlier_file_alone(path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(vf.InputError, match="No space left"):
        vf.save(vf.load(path), path, overwrite=True)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_damage_anywhere_is_noticed_or_harmless(path):
    whole, expected = path.read_bytes(), vf.load(path).transform(patients())
    messages = []
    for position in range(0, len(whole), 211):
        flipped = whole[:position] + bytes([whole[position] ^ 16]) + whole[position + 1 :]
        for damaged in (whole[:position], flipped):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(vf.load(path).transform(patients()), expected)
            except vf.InputError as error:
                messages.append(str(error))
    assert len(messages) > len(whole) / 211
    assert all(str(path) in message for message in messages)


def test_a_newer_file_asks_for_an_upgrade(path):
    np.savez(path, manifest=np.frombuffer(b'{"format_version": 4}', np.uint8))
    with pytest.raises(vf.InputError, match=r"format version 4.*Upgrade"):
        vf.load(path)


def rewritten(path, change):
    manifest, arrays = read_archive(path)
    change(manifest)
    write_archive(manifest, arrays, path)
    return path


def test_an_unknown_step_asks_for_an_upgrade(path):
    with pytest.raises(vf.InputError, match=r"the step 'log1p/2'.*Upgrade"):
        vf.load(rewritten(path, lambda manifest: manifest["steps"][2].update(op="log1p/2")))


@pytest.mark.parametrize("op", ["mask_placeholders/1", "knn_vote/1"])
def test_a_file_that_lacks_a_step_is_damaged(path, op):
    def drop(manifest):
        manifest["steps"] = [step for step in manifest["steps"] if step["op"] != op]

    with pytest.raises(vf.InputError, match="damaged"):
        vf.load(rewritten(path, drop))


def arrays_by_field(node, field=None):
    """The names of the arrays that a manifest refers to, each with that of its field."""
    if isinstance(node, dict) and "array" in node:
        yield field, node["array"]
    elif isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else ((field, i) for i in node):
            yield from arrays_by_field(item, key)


def unnoticed_damage(path, monkeypatch):
    """The fields in which an array can lose its last row, or gain a NaN, and still load."""
    manifest, arrays = read_archive(path)
    vf.load(path)
    unnoticed = set()
    for field, name in arrays_by_field(manifest):
        whole = arrays[name]
        changes = [whole[:-1]] if whole.size else []
        if whole.size and whole.dtype.kind == "f" and not np.isnan(whole.flat[-1]):
            changes.append(whole.copy())
            changes[-1].flat[-1] = np.nan
        for changed in changes:
            content = manifest, arrays | {name: changed}
            monkeypatch.setattr(model_file, "read_archive", lambda _, read=content: read)
            with suppress(vf.InputError):
                vf.load(path)
                unnoticed.add(field)
    return unnoticed


@pytest.fixture(scope="module")
def model_with_context():
    rng, views = np.random.default_rng(0), patients()
    places = views.truth[:, None] * 3 + rng.normal(size=(60, 2))
    return vf.ViewFuse().fit(vf.Views(views.tables, batch=np.arange(60) % 2, coordinates=places))


def test_any_change_to_any_array_is_noticed(model_with_context, tmp_path, monkeypatch):
    vf.save(model_with_context, path := tmp_path / "model.npz")
    manifest, arrays = read_archive(path)
    write_archive(manifest, arrays | {"array9": arrays["array9"] + 1}, tmp_path / "other.npz")
    with pytest.raises(vf.InputError, match=r"other\.npz is damaged"):
        vf.load(tmp_path / "other.npz")
    assert unnoticed_damage(path, monkeypatch) == set()


@pytest.mark.parametrize("case", ["viewfuse-batches", "viewfuse-kinds", "viewfuse-tissue", "snf"])
def test_format_2_without_checksums_is_checked_too(case, monkeypatch):
    # Nothing else counts placeholders, or the codes and clusters of a scale. Evidence may be NaN.
    free = {"hashes", "codes", "centres", "evidence", "silhouettes", "null_band"}
    if case == "viewfuse-batches":  # one cluster fewer happens to be the number of batches
        free.add("reference")
    assert unnoticed_damage(FIXTURES.with_name("format_2") / f"{case}.npz", monkeypatch) <= free


@pytest.mark.parametrize("case", ["viewfuse-local", "mvdale-nmf", "lre-lamvsc", "mvcge-kernels"])
def test_format_1_is_checked_too(case, monkeypatch):
    # Placeholders may be any in number. The weights that pass are those which nothing reads.
    assert unnoticed_damage(FIXTURES / f"{case}.npz", monkeypatch) <= {"blanks", "weights"}


def test_a_pickle_inside_is_never_opened(path):
    np.savez(path, manifest=np.array([{}], object))
    with pytest.raises(vf.InputError, match="not a viewfuse model"):
        vf.load(path)


def test_a_small_file_that_declares_a_huge_array_is_refused(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("manifest.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**14,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(vf.InputError, match="damaged"):
        vf.load(path)
