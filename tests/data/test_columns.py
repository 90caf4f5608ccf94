"""What becomes of the columns of an ordinary table, in a fit and for new rows."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import viewfuse as vf
from viewfuse import InputError
from viewfuse.data import as_views
from viewfuse.data.schema import Schema

N = 120


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    is_heavy = np.arange(N) % 2 == 0
    return pd.DataFrame(
        {
            "row": np.arange(1, N + 1),
            "pays": np.where(is_heavy, 80, 30) + rng.normal(0, 3, N).round(2),
            "calls": np.where(is_heavy, 40, 10) + rng.integers(0, 6, N),
            "line": np.where(is_heavy, "fibre", "copper"),
            "paperless": rng.random(N) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D"),
            "country": "Norway",
            "household": [f"H{number % 90}x" for number in range(N)],
            "empty": np.nan,
        }
    )


def beside_a_number(values, name="x"):
    return pd.DataFrame({"amount": np.linspace(0.5, 9, len(values)), name: values})


def features_of(values, name="x"):
    return list(as_views(beside_a_number(values, name)).features[0][1:])


def fitted_on(table):
    return Schema.of(as_views(table), False)


def test_one_note_says_what_became_of_each_column(customers):
    views = as_views(customers)
    names = ["pays", "calls", "line=copper", "line=fibre", "paperless", "joined"]
    assert list(views.features[0]) == names
    (note,) = views.notes
    assert all(f"'{column}'" in note for column in customers)
    assert "row numbers: 'row'" in note
    assert "IDs or names: 'household'" in note
    assert "constant or empty: 'country', 'empty'" in note


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_gives_what_its_frame_gives(customers, tmp_path, suffix):
    path = tmp_path / f"customers.{suffix}"
    getattr(customers, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    read, direct = vf.read_views(path), as_views(customers)
    assert_array_equal(read.features[0], direct.features[0])
    assert_allclose(read.tables[0], direct.tables[0])


def test_the_order_of_rows_changes_no_encoding(customers):
    order = np.random.default_rng(0).permutation(N)
    shuffled = as_views(customers.iloc[order].reset_index(drop=True))
    assert shuffled.encodings == as_views(customers).encodings
    assert_array_equal(shuffled.tables[0], as_views(customers).tables[0][order])


@pytest.mark.parametrize(
    ("name", "values", "is_kept"),
    [
        ("n", np.arange(30), False),
        ("year", 1990 + np.arange(30), True),
        ("Order No.", 7 * (np.arange(30) % 20), False),
        ("copy number", 7 * (np.arange(30) % 20), True),
        ("site_id", np.arange(30) % 3, True),
        ("cases", 7 * (np.arange(30) % 20), True),
    ],
)
def test_whole_numbers_that_name_and_those_that_measure(name, values, is_kept):
    assert features_of(values, name) == [name] * is_kept


def test_numbers_among_many_codes_are_codes():
    tickets = [f"PC {n}" if n % 3 == 0 else str(1000 + n) for n in range(60)]
    assert features_of([*tickets, tickets[0]]) == []


def test_the_commonest_of_many_levels_are_kept():
    towns = [f"t{n}" for n in range(150)] * 3 + ["t149"] * 5
    features = features_of(towns)
    assert len(features) == 100
    assert "x=t149" in features


@pytest.mark.parametrize(
    "written",
    [
        ["2024-02-01", "2024-02-13"],
        ["01/02/2024", "13/02/2024"],
        ["02/01/24", "02/13/24"],
        ["01.02.2024", "13.02.2024"],
        ["1 Feb 2024", "February 13, 2024"],
        ["2024-02-01", "13/02/2024"],
        ["2024-02-01T01:00:00+01:00", "2024-02-13 00:00"],
        pd.to_datetime(["2024-02-01", "2024-02-13"]).date,
    ],
)
def test_dates_become_days(written):
    table = as_views(beside_a_number([*written, None])).tables[0]
    assert_array_equal(table[:, 1], [19754, 19766, np.nan])


def test_times_of_day_and_durations_become_numbers():
    frame = pd.DataFrame({"at": ["9:30", "2:15 PM"], "took": pd.to_timedelta([12, 36], "h")})
    assert_array_equal(as_views(frame).tables[0], [[9.5, 0.5], [14.25, 1.5]])


def test_version_numbers_are_no_dates():
    assert features_of(["1.2.3", "1.2.4"] * 3) == ["x=1.2.3", "x=1.2.4"]


def test_all_faulty_columns_are_named_in_one_message():
    frame = pd.DataFrame(
        {
            "slip": [1.5, "high", 2.5],
            "fine": [1.0, 2.5, 3.0],
            "infinite": [1, 2, np.inf],
            "either": ["01/02/2024", "03/04/2024", "05/06/2024"],
            "never": ["2024-02-30", "2024-02-01", "2024-02-02"],
        }
    )
    with pytest.raises(InputError, match="4 columns cannot be read") as caught:
        as_views(frame)
    assert [name for name in frame if f"column '{name}'" not in str(caught.value)] == ["fine"]


def test_numbers_with_units_are_not_taken_for_ids():
    with pytest.raises(InputError, match="'0kg', which is not a number"):
        features_of([f"{n % 25}kg" for n in range(30)])


def test_ids_that_repeat_by_design_are_left_out_but_a_slip_is_named(tmp_path):
    def read(ids):
        beside_a_number(ids, "patient").to_csv(tmp_path / "visits.csv", index=False)
        return vf.read_views(tmp_path / "visits.csv")

    visits = read([f"P{n % 70}" for n in range(100)])
    assert (visits.ids, visits.shape) == (None, (100, 1))
    with pytest.raises(InputError, match="'P0' occurs 2 times"):
        read([f"P{n % 99}" for n in range(100)])


def test_a_row_without_values_is_reported(customers):
    table = customers[["pays", "line"]].rename_axis("id")
    table.loc[5] = None
    views = as_views(table)
    assert np.flatnonzero(~views.present[:, 0]).tolist() == [5]
    assert "get the label -1: 1 in all, such as sample '5'" in views.notes[-1]


def test_columns_are_grouped_by_name(customers):
    views = vf.read_views(customers, groups={"use": ["calls", "pa*s"], "plan": "line"})
    assert dict(zip(views.names, map(list, views.features), strict=True)) == {
        "use": ["pays", "calls", "paperless"],
        "plan": ["line=copper", "line=fibre"],
        "view0": ["joined"],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"a": ["pay"]}}, "names 'pay', which is no column"),
        ({"groups": {"a": ["pays"], "b": ["p*"]}}, "'pays' is in the groups 'a' and 'b'"),
        ({"text": "comment"}, "names 'comment'"),
        ({"embed": "any"}, "needs a column of free text"),
    ],
)
def test_choices_that_fit_no_column_are_refused(customers, options, message):
    with pytest.raises(InputError, match=message):
        vf.read_views(customers, **options)


def test_include_keeps_a_column_that_looks_like_ids(customers):
    assert "row" in vf.read_views(customers, include="row").features[0]


@pytest.mark.parametrize("rows", [[3], [0, 2, 4], range(40)])
@pytest.mark.parametrize("route", ["frame", "views", "file"])
def test_new_rows_are_encoded_as_the_fitted_were(customers, tmp_path, rows, route):
    views = vf.read_views(customers, groups={"plan": ["line", "joined"]})
    vf.save(vf.ViewFuse(2).fit(views), tmp_path / "model.npz")
    model = vf.load(tmp_path / "model.npz")
    new = customers.iloc[list(rows), ::-1].rename(columns=str.upper)
    if route == "views":
        new = vf.read_views(new, id_column="none")
    if route == "file":
        new.to_csv(tmp_path / "new.csv", index=False)
        new = vf.read_views(tmp_path / "new.csv", like=model)
    encoded = model.schema_.read(new)
    assert encoded.names == views.names
    for ours, fitted in zip(encoded.tables, views.tables, strict=True):
        assert_allclose(ours, fitted[list(rows)])


def test_new_levels_ambiguous_dates_and_lacking_columns():
    table = pd.DataFrame({"a": [1, 2.5], "b": ["x1", "y1"], "c": ["13/01/1970", "14/01/1970"]})
    with pytest.warns(UserWarning, match="columns 'a' are not in"):
        new = fitted_on(table).read(pd.DataFrame({"b": ["z", "Y1"], "c": ["02/01/1970", None]}))
    assert_array_equal(new.tables[0], [[np.nan, 0, 0, 1], [np.nan, 0, 1, np.nan]])


def test_tables_with_the_same_columns_keep_their_own_encodings():
    first, second = beside_a_number(["a1", "b1"] * 3), beside_a_number(["c1", "d1"] * 3)
    new = fitted_on({"first": first, "second": second}).read({"second": second[:1]})
    assert (new.names, list(new.features[0])) == (("second",), ["amount", "x=c1", "x=d1"])


def test_a_model_without_encodings_keeps_columns_that_are_constant_in_new_rows():
    schema = Schema(("view0",), (3,), (("amount", "x=a1", "x=b1"),))
    new = beside_a_number(["a1"] * 3).assign(other=["p1", "q1", "p1"])
    assert "x=a1" in schema.read(new).features[0]
    assert "x=a1" in schema.read(as_views(new)).features[0]


def test_an_unknown_step_asks_for_an_upgrade(customers):
    schema = fitted_on(customers)
    schema.encodings[0]["steps"][0]["op"] = "number/99"
    with pytest.raises(InputError, match="Upgrade viewfuse"):
        schema.read(customers)


CELLS = st.sampled_from([None, "", 1, 2.5, True, "a", "NA", "2024-02-01", "9:30", "it is a cat"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8))
def test_any_table_is_refused_clearly_or_encoded_the_same_again(rows):
    frame = pd.DataFrame(rows, columns=["p", "q"]).rename_axis("id")
    try:
        views = as_views(frame)
    except InputError:
        return
    schema = Schema.of(views, False)
    json.dumps(schema.encodings)
    for again, table in zip(schema.read(frame).tables, views.tables, strict=True):
        assert_array_equal(*(t.toarray() if hasattr(t, "nnz") else t for t in (again, table)))


@pytest.mark.parametrize(
    ("written", "amounts"),
    [
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["$5", "-$1,000,000", "NA"], [5, -1e6, np.nan]),
        (["1\N{NO-BREAK SPACE}234", "12", "3"], [1234, 12, 3]),
        (["45%", "7.5 %", "0%"], [45, 7.5, 0]),
        (["1,234", "2,000", "7"], None),
        (["$5", "€5", "$6"], None),
        (["45%", "0.5", "7%"], None),
    ],
)
def test_amounts_are_read_only_where_the_column_decides(written, amounts):
    if amounts is None:
        with pytest.raises(InputError, match="not a number"):
            features_of(written)
    else:
        assert_array_equal(as_views(beside_a_number(written)).tables[0][:, 1], amounts)


@pytest.mark.parametrize(
    "form",
    ["sep=,\n{}", "```csv\n{}```\n", ",Values\n{}", "{}Total,6\n", "{}"],
)
@pytest.mark.parametrize("header", ["kind,label", "KIND,LABEL"])
def test_tables_as_people_save_them(tmp_path, form, header):
    if form.startswith(",") and header.isupper():
        header = "KIND,label"  # under a title, only the name as given shows the header
    (tmp_path / "t.csv").write_text(form.format(header + "\n" + "red,1\nblue,2\n" * 3))
    views = vf.read_views(tmp_path / "t.csv", truth="label")
    assert (views.shape, views.truth.tolist()) == ((6, 2), [1, 2] * 3)
