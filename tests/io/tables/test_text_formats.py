"""ARFF, svmlight, SOM_PAK and Octave text."""

import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file
from table_files import format_arff, format_octave, format_som_pak, format_svmlight, get_rows

from hebbkit.io.tables import TableError, read_table

ARFF_HEADER = "@relation r\n@attribute x numeric\n@attribute kind {a, b}\n@data\n"
OCTAVE_HEADER = "# Created by Octave 9.2.0\n# name: v\n# type: "
CATEGORIES = ["a", "NA", "007", "New York", "it's", 'say "hi"', "p,q", "{%}", "?", "猫\\"]
FLOATS = st.just(0.0) | st.floats(allow_nan=False, allow_infinity=False)


def generate_rows(values, labels):
    return st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.tuples(*[values] * width, labels).map(list), min_size=1, max_size=5
        )
    )


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    def read_text(text, **options):
        path = tmp_path_factory.mktemp("formats") / "table.txt"
        path.write_bytes(text.encode())
        return read_table(path, **options)

    return read_text


@settings(max_examples=50, deadline=None)
@given(generate_rows(st.none() | FLOATS, st.none() | st.sampled_from(CATEGORIES)), st.booleans())
def test_arff_round_trip(read_text, rows, sparse):
    assert get_rows(read_text(format_arff(rows, CATEGORIES, sparse=sparse))) == rows


@settings(max_examples=50, deadline=None)
@given(generate_rows(st.none() | FLOATS, st.sampled_from([None, "x", "007", "NA", "two words"])))
def test_som_pak_round_trip(read_text, rows):
    rows[-1][-1] = "fern"
    assert get_rows(read_text(format_som_pak(rows))) == rows


@settings(max_examples=50, deadline=None)
@given(generate_rows(FLOATS, FLOATS))
def test_svmlight_round_trip(read_text, rows):
    rows[-1][-2] = 0.5
    assert get_rows(read_text(format_svmlight(rows))) == rows


@settings(max_examples=50, deadline=None)
@given(generate_rows(st.none() | st.floats(allow_nan=False), FLOATS))
def test_octave_round_trip(read_text, rows):
    text = format_octave(X=[row[:-1] for row in rows], y=[[row[-1] for row in rows]])
    assert get_rows(read_text(text, variables="X,y")) == rows


def test_arff_agrees_with_scipy(read_content):
    text = ARFF_HEADER + "% comment\n1.5,a\n\n?,b\n-2e3,a\n"
    expected, _ = arff.loadarff(io.StringIO(text))
    frame = read_content(gzip.compress(text.encode()), "t.arff.gz")
    np.testing.assert_array_equal(frame["x"], expected["x"])
    assert frame["kind"].to_dict() == dict(
        zip([6, 8, 9], expected["kind"].astype(str), strict=True)
    )


def test_arff_strings_dates_and_numeric_categories(read_content):
    frame = read_content(
        '@Relation "r"\n@ATTRIBUTE "full name" STRING\n@attribute day date "dd/MM/yyyy"\n'
        "@attribute class{0,1}\n@DATA\n'a\\tb' , 31/12/2024,\t1 % comment\n"
    )
    assert frame.to_dict("list") == {"full name": ["a\tb"], "day": ["2024-12-31"], "class": ["1"]}


@pytest.mark.parametrize("zero_based", [False, True])
def test_svmlight_from_scikit_learn(tmp_path, zero_based):
    X, y, path = np.array([[0, 0, 0], [1.5, 0, -2], [0, 3, 0]]), [1, -1, 1], tmp_path / "a1a"
    dump_svmlight_file(X, y, str(path), zero_based=zero_based, comment="a, b", query_id=[1, 1, 2])
    frame = read_table(path)
    np.testing.assert_array_equal(frame, np.c_[X, y])
    assert list(frame) == [*(f"x{index - zero_based}" for index in (1, 2, 3)), "label"]


def test_svmlight_has_the_known_features_and_exact_labels(read_content):
    frame = read_content("+1 2:5 # comment\n", known_names=["x1", "x2", "x3"], labels="label")
    assert frame.to_dict("list") == {"x1": [0], "x2": [5], "x3": [0], "label": ["+1"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "2\n#n height width\n100.5 0.5 fern\n3 x\n",
            {"height": [100.5, 3], "width": [0.5, None], "label": ["fern", None]},
        ),
        ("# comment\n2\n1 2\n# comment\nx 4\n", {"1": [1, None], "2": [2, 4]}),
        ("2 hexa 1 2 bubble\n1 2 a\n3 4 b weight=2\n", {"1": [1, 3], "2": [2, 4], "3": ["a", "b"]}),
        (
            "1\n#n v\n#l kind site\n1 a p\n2 b\n",
            {"v": [1, 2], "kind": ["a", "b"], "site": ["p", None]},
        ),
        ("#n a b\n1 2\n", {"a": [1], "b": [2]}),
        # These are delimited text.
        ("#n mean\n1 2\n", {"#n": [1], "mean": [2]}),
        ("1\n2\n3\n", {"1": [1, 2, 3]}),
        ("1 12:30\n2 13:45\n", {"1": [1, 2], "2": ["12:30", "13:45"]}),
        ("# name: a\n# type: b\n1,2\n", {"1": [1], "2": [2]}),
    ],
)
def test_som_pak_and_similar_files(read_content, text, expected):
    frame = read_content(text)
    assert dict(zip(frame, map(list, zip(*get_rows(frame), strict=True)), strict=True)) == expected


@pytest.mark.parametrize("name", ["t.mat", "t.txt"])
def test_octave_variables_are_never_stacked(read_content, name):
    text = format_octave(x=[[1], [2]], y=[[3], [4]])
    with pytest.raises(TableError, match=r"'x', 'y'.*variables="):
        read_content(text, name)
    assert read_content(text, name, variables="x,y").to_dict("list") == {"x": [1, 2], "y": [3, 4]}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("scalar\n2.5\n", [[2.5]]),
        ("bool matrix\n# rows: 1\n# columns: 2\n 1 0\n", [[1, 0]]),
        ("int32 matrix\n# ndims: 2\n 2 2\n 1\n 2\n 3\n 4\n", [[1, 3], [2, 4]]),
        ("double_range\n# base, limit, increment\n0 1 0.5\n", [[0, 0.5, 1]]),
        ("sparse matrix\n# nnz: 1\n# rows: 2\n# columns: 2\n2 1 7\n", [[0, 0], [7, 0]]),
        ("string\n# elements: 2\n# length: 2\n#a\n# length: 2\nb \n", [["#a"], ["b"]]),
        (
            "cell\n# rows: 2\n# columns: 1\n"
            "# name: <cell-element>\n# type: string\n# elements: 1\n# length: 3\ncat\n\n"
            "# name: <cell-element>\n# type: string\n# elements: 1\n# length: 0\n\n",
            [["cat"], [None]],
        ),
    ],
)
def test_octave_types(read_content, text, rows):
    assert get_rows(read_content(OCTAVE_HEADER + text)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF_HEADER + "1,a\n2\n", "line 6: the row has 1 value where the header has 2"),
        (ARFF_HEADER + "1,c\n", "line 5, column 'kind': 'c' is not among"),
        (ARFF_HEADER + "1,a\noops,b\n", "line 6, column 'x': 'oops' is not a number"),
        (ARFF_HEADER + "1,'a\n", "line 5: a quote is not closed"),
        (ARFF_HEADER + "{2 1}\n", "line 5: expected a sparse row"),
        (ARFF_HEADER, "no rows"),
        ("@relation r\n@attribute bag relational\n", "line 2: .*'relational'"),
        ("1 1:0.5\n1 2:oops\n", "line 2: expected index:value, not '2:oops'"),
        ("1 1:0.5\ncat 2:1\n", "line 2: expected a numeric label"),
        ("1 1:0.5 1:2\n", "line 1: a feature index is repeated"),
        ("2\n#n a b\n1 2\n3\n", "line 4: the row has 1 value for dimension 2"),
        ("2\n#n a b\n1 fern\n", "line 3, column 'b': 'fern' is not a number"),
        ("3\n#n a b\n1 2 3\n", "#n has 2 names for dimension 3"),
        ("#n a b\n1 2 fern\n", "add the dimension 2"),
        (OCTAVE_HEADER + "matrix\n# rows: 2\n# columns: 2\n 1 2\n", "line 2: .*declared size"),
        (OCTAVE_HEADER + "matrix\n# rows: 1\n# columns: 2\n 1 o\n", "line 6: expected numbers"),
        (OCTAVE_HEADER + "complex scalar\n(1,2)\n", "'complex scalar', which is not read"),
    ],
)
def test_an_error_is_located(read_content, text, message):
    with pytest.raises(TableError, match=message):
        read_content(text)
