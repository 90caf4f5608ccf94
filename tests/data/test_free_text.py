"""Columns of free text, as counts of words and as sentence embeddings."""

import importlib.util
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import viewfuse as vf
from tests.data.posts import make_posts
from viewfuse import InputError
from viewfuse.data import as_views
from viewfuse.data.columns import sentences
from viewfuse.data.columns.words import words_of
from viewfuse.data.schema import Schema

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def posts():
    return make_posts(90)


def test_a_column_of_text_is_a_view_of_word_counts(posts):
    views = vf.read_views(posts.assign(stars=np.arange(90) % 5), truth="topic")
    assert views.names == ("view0", "text")
    vocabulary = list(views.features[1])
    slow = [
        [text.lower().strip(".").split().count(w) for w in vocabulary] for text in posts["text"]
    ]
    assert_array_equal(views.tables[1].toarray(), slow)
    assert "the" not in vocabulary


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("see https://example.org/a <br/>now", ["see", "now"]),
        ("he said quot;no quot;", ["he", "said", "no"]),
        ("Größe, CAFE\N{COMBINING ACUTE ACCENT}", ["größe", "café"]),
        ("東京 tower", ["東", "京", "tower"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_a_word_that_stands_in_brackets_by_habit_is_not_counted(posts):
    texts = posts["text"].to_numpy(object, copy=True)
    texts[:20] = "(Wire) Wire - " + texts[:20]
    texts[20:45] += " unesco"
    texts[45:50] += " (UNESCO)"
    vocabulary = as_views(list(texts)).features[0]
    assert ("wire" in vocabulary, "unesco" in vocabulary) == (False, True)


def test_names_are_no_text_unless_the_user_says_so():
    names = [f"{a} {b} Smith" for a in ("Ann", "Bo", "Cy", "Di") for b in ("Jo", "Li", "Mo", "Ny")]
    table = pd.DataFrame({"age": np.linspace(20, 60, 16), "who": names}).rename_axis("id")
    assert as_views(table).names == ("view0",)
    assert vf.read_views(table, text="who").names == ("view0", "who")


def test_a_first_column_of_sentences_is_text_and_one_of_compounds_is_ids(posts, tmp_path):
    def read(first):
        pd.DataFrame({"what": first, "x": np.linspace(0, 1, 90)}).to_csv(path, index=False)
        return vf.read_views(path)

    path = tmp_path / "table.csv"
    assert read(posts["text"]).names == ("table", "what")
    assert read([f"ribosomal protein subunit L{n}" for n in range(90)]).ids is not None


def test_hashtags_line_breaks_and_unlabelled_last_rows_are_texts(posts, tmp_path):
    posts.loc[3, "text"] = "#news " + posts["text"][3]
    posts.loc[5, "text"] += "\nOne, two.\nThree, and four, too.\nFive."
    posts.loc[87:, "topic"] = None
    posts.to_csv(tmp_path / "posts.csv", index=False)
    assert list(vf.read_views(tmp_path / "posts.csv", truth="topic").cells[0]["text"]) == list(
        posts["text"]
    )


def test_an_open_quote_in_text_is_still_found(posts, tmp_path):
    lines = [f"{text},{topic}" for text, topic in zip(posts["text"], posts["topic"], strict=True)]
    lines[70], lines[80] = '"' + lines[70], lines[80].replace(",", '",')
    (tmp_path / "posts.csv").write_text("\n".join(["text,topic", *lines]))
    with pytest.raises(InputError, match="row 72 opens a quote"):
        vf.read_views(tmp_path / "posts.csv")


def test_a_text_file_has_one_text_on_each_line(posts, tmp_path):
    (tmp_path / "posts.txt").write_text("\n".join(posts["text"]))
    read, direct = vf.read_views(tmp_path / "posts.txt"), as_views(list(posts["text"]))
    assert_array_equal(read.tables[0].toarray(), direct.tables[0].toarray())


def test_a_group_of_text_columns_is_one_text(posts):
    table = pd.DataFrame({"title": posts["text"], "body": posts["text"]})
    views = vf.read_views(table, groups={"post": ["title", "body"]})
    assert views.names == ("post",)
    assert_array_equal(views.tables[0].toarray(), 2 * as_views(posts["text"]).tables[0].toarray())


def test_text_follows_its_samples_through_a_join(posts):
    table = posts[["text"]].rename_axis("id")
    other = pd.DataFrame({"x": np.linspace(0, 1, 91)}).rename_axis("id")[::-1]
    views = as_views({"other": other, "posts": table})
    assert views.present[:2, 1].tolist() == [False, True]
    assert views[1:].cells[1]["text"].iloc[0] == posts["text"][89]


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda t: pd.DataFrame({"text": t})])
def test_new_text_is_counted_with_the_fitted_vocabulary(posts, form):
    views = as_views(posts[["text"]])
    new = Schema.of(views, False).read(form([posts["text"][7] + " zebra", "zebra"]))
    assert_array_equal(new.tables[0][:1].toarray(), views.tables[0][7:8].toarray())
    assert new.present[:, 0].tolist() == [True, False]


def test_names_of_files_are_not_clustered_as_text(tmp_path):
    (tmp_path / "my table.csv").touch()
    with pytest.raises(InputError, match="Read it with `read_views`"):
        as_views([str(tmp_path / "my table.csv")])


def test_embedding_without_the_extra_names_it(posts, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"\.\[text\]"):
        vf.read_views(posts, embed="any")


@pytest.mark.skipif(not importlib.util.find_spec("sentence_transformers"), reason="extra `text`")
@pytest.mark.filterwarnings("ignore")  # from the libraries below sentence-transformers
def test_an_embedding_is_a_second_view_and_the_model_file_knows_its_model(posts, tmp_path):
    views = vf.read_views(posts, truth="topic", embed=MODEL)
    assert (views.names, views.tables[1].shape) == (("text", "text_embedding"), (90, 384))
    fitted = vf.ViewFuse(3).fit(views)
    assert vf.metrics.score(views.truth, fitted.labels_)["accuracy"] > 0.9
    assert set(vf.markers(views, fitted.labels_)["view"]) == {"text"}

    vf.save(fitted, tmp_path / "model.npz")
    model = vf.load(tmp_path / "model.npz")
    (step,) = model.schema_.encodings[1]["steps"]
    assert step["model"] == MODEL
    assert_allclose(
        model.schema_.read([posts["text"][4]]).tables[1], views.tables[1][4:5], atol=1e-4
    )

    sentences._load(MODEL).save(str(tmp_path / "copy"), create_model_card=False)
    moved = vf.read_views(posts[:9], like=model, embed=tmp_path / "copy")
    assert_array_equal(model.predict(moved), fitted.labels_[:9])
    step["probe"] = step["probe"][::-1]
    with pytest.raises(InputError, match="not the embedding model"):
        vf.read_views(posts[:9], like=model, embed=tmp_path / "copy")
    with pytest.raises(InputError, match="could not be loaded"):
        vf.read_views(posts, embed=tmp_path)


@pytest.mark.parametrize("ending", ["", ", or so; I think", "|x"])
def test_a_file_may_have_nothing_but_text(posts, tmp_path, ending):
    posts.loc[::2, "text"] += ending
    posts[["text"]].to_csv(tmp_path / "posts.csv", index=False)
    assert list(vf.read_views(tmp_path / "posts.csv").cells[0]["text"]) == list(posts["text"])


def test_predict_takes_raw_text(posts):
    model = vf.ViewFuse(3).fit(posts[["text"]])
    assert model.predict([*posts["text"][:3], "zebra"]).tolist() == [*model.labels_[:3], -1]
