import csv
import gzip
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from viewfuse.errors import InputError
from viewfuse.io.read import read_views
from viewfuse.io.tables.cells import escape_cell, unescape_cell

FORMS = {
    "clean": lambda f: f.to_csv(),
    "tabs": lambda f: f.to_csv(sep="\t"),
    "bars": lambda f: f.to_csv(sep="|"),
    "semicolons": lambda f: f.to_csv(sep=";"),
    "decimal commas": lambda f: f.to_csv(sep=";", decimal=","),
    "all quoted": lambda f: f.to_csv(quoting=csv.QUOTE_ALL),
    "R's short header": lambda f: f.to_csv(index_label=False),
    "R's row numbers": lambda f: f.reset_index().to_csv(),
    "no ID heading": lambda f: f.to_csv(index_label=""),
    "IDs last": lambda f: f.assign(sample=f.index).to_csv(index=False),
    "BOM": lambda f: "\ufeff" + f.to_csv(),
    "CRLF": lambda f: f.to_csv(lineterminator="\r\n"),
    "CR": lambda f: f.to_csv(lineterminator="\r"),
    "title": lambda f: "Results of March\n\n" + f.to_csv(),
    "padded title": lambda f: "Results,,,\nExported by,me,,\n,,,\n" + f.to_csv(),
    "comment": lambda f: "# version 2\n" + f.to_csv(),
    "sep line": lambda f: "sep=;\n" + f.to_csv(sep=";"),
    "empty rows": lambda f: f.to_csv().replace("\nP-3", "\n\n,,,\n  \nP-3") + ",,,\n\n",
    "trailing separators": lambda f: f.to_csv(lineterminator="\n").replace("\n", ",\n"),
    "spaces": lambda f: f.to_csv().replace(",", ", "),
    "spaces before quotes": lambda f: f.to_csv().replace(",beta", ', "beta"'),
    "total": lambda f: f.to_csv() + "Total,1,2,3\n",
    "units of dashes": lambda f: f.to_csv().replace("\nP-0", "\n-,-,-,-\nP-0"),
    "titled units": lambda f: f.to_csv().replace("\nP-0", "\nUnits,-,-,-\nP-0"),
    "one unit": lambda f: f.to_csv().replace("\nP-0", "\n[unit],-,kg,-\nP-0"),
    "typeset minus": lambda f: f.to_csv().replace(",-", ",\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_read_like_the_clean_file(frame, write, form):
    views = read_views(write(FORMS[form](frame)))
    assert_array_equal(views.tables[0], frame)
    assert (list(views.ids), list(views.features[0])) == (list(frame.index), list(frame))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(frame, write, encoding):
    frame.columns = ["Größe", "durée", "température"]
    assert list(read_views(write(frame.to_csv(), encoding=encoding)).features[0]) == list(frame)


def test_decomposed_accents_match_composed_ones(write):
    text = "id,x\nRené,1\nZoë,2\n"
    views = read_views(write(text, "a.csv"), write(unicodedata.normalize("NFD", text), "b.csv"))
    assert list(views.ids) == ["René", "Zoë"]


def test_gzip_is_named_after_its_stem(frame):
    Path("rna.tsv.gz").write_bytes(gzip.compress(frame.to_csv(sep="\t").encode()))
    assert read_views("rna.tsv.gz").names == ("rna",)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "#N/A", "NaN", "null", "None", ".", "?", " NA "])
def test_spellings_of_a_gap(write, gap):
    views = read_views(write(f"id,x,y\na,{gap},1\nb,2.5,2\n"))
    assert_array_equal(views.tables[0], [[np.nan, 1], [2.5, 2]])


@pytest.mark.parametrize(
    ("text", "ids", "features", "shape"),
    [
        ("1.5,2\n3,4\n", None, None, (2, 2)),
        ("1.5,2,3\n", None, None, (1, 3)),
        ("1.5,2,\n3,4,5\n", None, None, (2, 3)),
        ("a,1,2\nb,3,4\n", ["a", "b"], None, (2, 2)),
        ("x,y\n1,2\n", None, ["x", "y"], (1, 2)),
        ("x\n1\n2\n", None, ["x"], (2, 1)),
        ("x\na,1\nb,2\n", ["a", "b"], ["x"], (2, 1)),
        ("sample,x\na,1\n", ["a"], ["x"], (1, 1)),
        ("who,x\n001,1\n002,2\n", ["001", "002"], ["x"], (2, 1)),
        ("patient_id,x\n7,1\n9,2\n", ["7", "9"], ["x"], (2, 1)),
        ("id,x\nNA,1\n1e3,2\n", ["NA", "1e3"], ["x"], (2, 1)),
        ("id,x,x\na,1,2\n", ["a"], ["x", "x"], (1, 2)),
        (",0,1\n0,5,6\n1,7,8\n", ["0", "1"], ["0", "1"], (2, 2)),
        ("0,1\n0.5,0.6\n0.7,0.8\n", None, ["0", "1"], (2, 2)),
        ("sample,400.5,401.5\na,1,2\n", ["a"], ["400.5", "401.5"], (1, 2)),
        ("sex,x\nm,1\nf,2\nm,3\nf,4\n", None, ["sex=f", "sex=m", "x"], (4, 3)),
        ("id,x\n'=1+1,1\n'a,2\n", ["=1+1", "'a"], ["x"], (2, 1)),
    ],
)
def test_headers_and_ids_are_recognised(write, text, ids, features, shape):
    views = read_views(write(text))
    found = [None if names is None else list(names) for names in (views.ids, views.features[0])]
    assert (found, views.shape) == ([ids, features], shape)


def test_options_overrule_the_guesses(write):
    path = write("1,2,3\n4,5,6\n7,8,9\n")
    assert read_views(path, header=True).shape == (2, 3)
    assert list(read_views(path, id_column="2").ids) == ["2", "5", "8"]
    assert read_views(write("id,x\n1,2\n"), id_column="none").shape == (1, 2)
    assert read_views(write("id\tx\na\t1,234\n"), decimal=",").tables[0][0, 0] == 1.234


@pytest.mark.parametrize("number_format", ["%.18e", "%12.4f"])
def test_spaces_separate_in_txt(frame, number_format):
    np.savetxt("plain.txt", frame, number_format)
    assert_array_equal(read_views("plain.txt").tables[0], frame)


def test_very_long_names_survive(write):
    name = "g" * 30_000
    assert read_views(write(f"id,x,{name}\na,1,2\n")).features[0][1] == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n\na,1\nb,high\nc,2\n", "table.csv, row 4 ('b'), column 2 ('x') holds 'high'"),
        ("id,x\na,1\nb,-inf\n", "table.csv, row 3 ('b'), column 2 ('x') holds an infinite"),
        ("1.5,oops,2.5\n1.5,2.5,3.5\n", "row 1, column 2 holds 'oops'"),
        ("id,x,y\na,1,2\nb,1,2\nc,1\n", "row 4 has 2 cells where the table has 3"),
        ("id,x\na,1\nb,2\na,3\n", "'a' occurs 2 times in table.csv"),
        ("id,x\na,1\n,2\n", "row 3 has values but no ID"),
        ("id\tx\na\t1,234\nb\t2,500\n", "may mark decimals or thousands"),
        ('id,x\na,"1,234.5"\nb,"2,50.5"\n', "thousands separators"),
        ("x,y\n1.5,2,3\n4.5,5,6\n", "2 names for 3 columns"),
        ("x\n1,5\n2,5\n", "decimal commas"),
        ('id,x,y\na,1,"2\nb,2,3\nc,3,4\n', "row 2 opens a quote"),
        ("id,day\na,01/02/2020\nb,01/02/2020\n", "dates"),
        ("id,x\n", "no samples"),
        ("\n\n", "is empty"),
    ],
)
def test_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_views(write(text))


@pytest.mark.parametrize("typed", ["NORTH pole", "North pole.", "north  pole", "\uff4eorth pole"])
def test_a_category_or_label_is_one_however_it_is_typed(write, typed):
    path = write(f"id,x,site\na,1,north pole\nb,2,{typed}\nc,3,south\nd,4,north pole\n")
    views = read_views(path)
    assert list(views.features[0]) == ["x", "site=north pole", "site=south"]
    assert views.tables[0][:, 1].tolist() == [1, 1, 0, 1]
    assert read_views(path, truth="site").truth[1] == "north pole"


def test_a_level_never_takes_the_spelling_of_a_gap(write):
    views = read_views(write("id,x,mark\na,1,...\nb,2,.\nc,3,.\nd,4,good\n"))
    assert list(views.features[0]) == ["x", "mark=...", "mark=good"]


@pytest.mark.parametrize(("one", "other"), [("Aa", "aa"), ("AaBb", "aaBB"), ("F", "f")])
def test_what_may_be_alleles_stays_apart_and_is_pointed_out(write, one, other):
    views = read_views(write(f"id,type\na,{one}\nb,{other}\nc,{other}\n"))
    assert views.shape[1] == 2
    assert f"look alike: {one!r}, {other!r}" in views.notes[0]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-x", "@SUM(1)", "\tx", " =1"])
def test_formulas_are_escaped(text):
    assert escape_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["001", "-5", "+1.5e3", "-", "a=b", "'quoted", "<b>", ""])
def test_other_text_is_verbatim(text):
    assert escape_cell(text) == unescape_cell(text) == text


@settings(max_examples=200)
@given(st.text("'=+-@\t a1."))
def test_escaping_is_undone_exactly(text):
    assert unescape_cell(escape_cell(text)) == text


NAMES = st.text("abé01=+-@',;\" ", min_size=1, max_size=6).map(str.strip).filter(bool)
IDS = NAMES.filter(lambda name: not re.fullmatch(r"\W?\d*,\d+", name))  # those are decimals


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    ids=st.lists(IDS, min_size=1, max_size=6, unique=True),
    names=st.lists(NAMES, min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
    data=st.data(),
)
def test_written_tables_come_back_exactly(ids, names, delimiter, data):
    assume(not all(set(",;") & set(each) for each in ids))  # else two separators could fit
    row = st.lists(st.floats(allow_infinity=False), min_size=len(names), max_size=len(names))
    values = [data.draw(row) for _ in ids]
    with Path("table.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["sample", *map(escape_cell, names)])
        writer.writerows([escape_cell(i), *row] for i, row in zip(ids, values, strict=True))
    views = read_views("table.csv")
    assert (list(views.ids), list(views.features[0])) == (ids, names)
    assert_array_equal(views.tables[0], values)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_apostrophes_are_no_quotes(write, delimiter):
    text = 'sample,"""",\'=\'\n0,0.0,0.0\n'.replace(",", delimiter)
    assert list(read_views(write(text)).features[0]) == ['"', "='"]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["naïve", "Ñandú", "µmol"]),
        ("cp1251", ["Рост", "Пульс", "Возраст"]),
        ("shift_jis", ["身長", "体重", "年齢"]),
        ("cp1252", ["m²", "°F", "½"]),
        ("gbk", ["身高", "体重", "年龄"]),
    ],
)
def test_other_code_pages(frame, write, encoding, names):
    frame.columns = names
    views = read_views(write(frame.to_csv(), encoding=encoding))
    assert list(views.features[0]) == names
    assert "--encoding" in views.notes[0]


@pytest.mark.parametrize("units", [",-,-,-", "-,-,-,-", ",cm,-,-"])
def test_units_above_numbered_samples_are_no_sample(frame, write, units):
    text = frame.set_axis(pd.RangeIndex(12, name="id")).to_csv()
    assert_array_equal(read_views(write(text.replace("\n", f"\n{units}\n", 1))).tables[0], frame)


def test_dashes_are_units_only_where_no_sample_could_be_meant(frame, write):
    for units in ("-,kg,-", "-,-,-"):
        text = frame.to_csv(index=False).replace("\n", f"\n{units}\n", 1)
        assert_array_equal(read_views(write(text)).tables[0], frame)
    assert len(read_views(write(text + "1,-,3\n"))) == len(frame) + 2
    views = read_views(write(frame.to_csv().replace("\n", "\nP-x,-,-,-\n", 1)))
    assert (views.ids[0], views.present[0, 0]) == ("P-x", False)
    with pytest.raises(InputError, match="'oops', which is not a number"):
        read_views(write(frame.to_csv().replace("\n", "\nP-x,-,oops,-\n", 1)))


def test_whole_ids_with_a_decimal_point_are_no_feature(frame, write):
    text = frame.set_axis(pd.Index(np.arange(12.0), name="id")).to_csv()
    assert_array_equal(read_views(write(text)).tables[0], frame)


@pytest.mark.parametrize(
    "change",
    [
        lambda cells: ["", *cells],
        lambda cells: ["", *cells[1:]] if "title" not in cells[0] else cells,
        lambda cells: [cells[0].replace("ID_REF", ""), *cells[1:]],
    ],
    ids=["a margin", "no probe IDs", "no heading"],
)
def test_a_geo_matrix_with_a_blank_first_column_has_only_its_probes(frame, write, change):
    table = frame.set_axis(["GSM101", "GSM102", "GSM103"], axis=1)
    table.index = pd.RangeIndex(7892501, 7892513, name="ID_REF")
    lines = ["!Series_title\tA study"] * 70 + ["!series_matrix_table_begin\t\t\t"]
    lines += [*table.to_csv(sep="\t").splitlines(), "!series_matrix_table_end\t\t\t"]
    text = "".join("\t".join(change(line.split("\t"))) + "\n" for line in lines)
    views = read_views(write(text, "GSE1_series_matrix.txt"))
    assert list(views.ids) == list(table.columns)
    assert_array_equal(views.tables[0], table.T)


def test_an_encoding_can_be_named(frame, write):
    path = write(frame.to_csv(), encoding="utf-16-le")
    with pytest.raises(InputError, match="--encoding"):
        read_views(path)
    assert_array_equal(read_views(path, encoding="utf-16-le").tables[0], frame)
    with pytest.raises(InputError, match="'typo'"):
        read_views(path, encoding="typo")


def test_a_tsv_is_split_at_tabs_whatever_its_cells_hold(write):
    text = "id\tx\n" + "".join(f"a;b;c;d,e,f,{row}\t{row}\n" for row in range(20))
    assert read_views(write(text, "a.tsv")).ids[0] == "a;b;c;d,e,f,0"


def test_lists_inside_cells_do_not_pass_for_the_separator(frame, write):
    text = frame.assign(lineage="k__B; p__P; c__C; o__O; f__F; g__G").to_csv()
    assert_array_equal(read_views(write("sep=,\n" + text), exclude="lineage").tables[0], frame)


def test_minus_is_a_value_beside_plus_and_else_missing(write):
    views = read_views(write("id,ER,site\na,+,n\nb,-,-\nc,,s\n"))
    assert list(views.features[0]) == ["ER=+", "ER=-", "site=n", "site=s"]
    assert_array_equal(views.tables[0][1], [0, 1, np.nan, np.nan])


@pytest.mark.parametrize("gap", ["[Not Available]", "[Unknown]", "not reported", "'--"])
def test_the_portals_words_for_missing(write, gap):
    views = read_views(write(f"id,age,sex\na,{gap},{gap}\nb,61,f\n"))
    assert_array_equal(views.tables[0], [[np.nan, np.nan], [61, 1]])
