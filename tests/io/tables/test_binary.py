"""NumPy, MATLAB, IDX and FCS files."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy.io import savemat
from scipy.sparse import csc_array
from table_files import encode_fcs, encode_idx, get_rows

from hebbkit.io.tables import TableError, read_chunks, read_table
from hebbkit.io.tables.formats import arrays

X = np.array([[1.5, -2.0], [3.25, 4.0], [0.5, 6.0]])


@pytest.mark.parametrize(
    ("array", "rows"),
    [
        (X, X),
        (np.asfortranarray(X.astype(">f4")), X),
        (np.array([True, False]), [[1], [0]]),
        (np.arange(8, dtype=np.uint8).reshape(2, 2, 2), [[0, 1, 2, 3], [4, 5, 6, 7]]),
    ],
)
def test_npy(tmp_path, array, rows):
    np.save(tmp_path / "t.npy", array)
    frame = read_table(tmp_path / "t.npy")
    np.testing.assert_array_equal(frame, rows)
    assert (frame.columns[0], frame.attrs["header"], {*frame.dtypes}) == ("1", False, {X.dtype})


def test_npy_in_chunks_with_exact_integer_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 40)
    np.save(tmp_path / "t.npy", np.arange(100).reshape(50, 2) + np.array([0, 10**18]))
    chunks = list(read_chunks(tmp_path / "t.npy", text=["last"]))
    assert [len(chunk) for chunk in chunks] == [20, 20, 10]
    assert chunks[-1].loc[50].tolist() == [98, "1000000000000000099"]


def test_a_structured_array_keeps_its_names(tmp_path):
    dtype = [("x", "i4"), ("kind", "S3"), ("day", "M8[D]")]
    np.save(tmp_path / "t.npy", np.array([(1, "é".encode(), "2024-12-31")], dtype))
    expected = {"x": [1], "kind": ["é"], "day": ["2024-12-31"]}
    assert read_table(tmp_path / "t.npy").to_dict("list") == expected


def test_npz_variables(tmp_path):
    np.savez(tmp_path / "t.npz", X=X, y=np.array(["a", "b", "a"]), short=[1, 2])
    frame = read_table(tmp_path / "t.npz", variables="x, y")
    assert frame.to_dict("list") == {"X1": [1.5, 3.25, 0.5], "X2": [-2, 4, 6], "y": [*"aba"]}
    with pytest.raises(TableError, match="variables="):
        read_table(tmp_path / "t.npz")
    with pytest.raises(TableError, match="'X' is 3×2, 'short' is 2"):
        read_table(tmp_path / "t.npz", variables=["X", "short"])


@pytest.mark.parametrize("do_compression", [False, True])
def test_mat_with_samples_in_columns(tmp_path, do_compression):
    path, labels = tmp_path / "t.mat", np.array(["a", "bc", "a"], dtype=object)
    variables = {"P": X.T, "T": [1, 0, 1], "S": csc_array(X), "names": labels}
    savemat(path, variables, do_compression=do_compression)
    frame = read_table(path, variables=["P", "T"], samples_in_columns=True)
    np.testing.assert_array_equal(frame, np.c_[X, [1, 0, 1]])
    frame = read_table(path, variables=["S", "names"])
    assert frame.iloc[1].to_dict() == {"S1": 3.25, "S2": 4, "names": "bc"}


def test_mat_version_4(tmp_path):
    savemat(tmp_path / "t.mat", {"X": X}, format="4")
    np.testing.assert_array_equal(read_table(tmp_path / "t.mat"), X)


@pytest.mark.parametrize("array", [np.array([{}]), np.array([1j]), np.empty((0, 3))])
def test_an_array_that_is_not_a_table_is_refused(tmp_path, array):
    np.save(tmp_path / "t.npy", array)
    with pytest.raises(TableError, match=r"numbers|no rows"):
        read_table(tmp_path / "t.npy")


@settings(max_examples=30, deadline=None)
@given(
    array=hnp.arrays(st.sampled_from(["u1", "i1", "i2", "i4", "f4", "f8"]), hnp.array_shapes()),
    encode=st.sampled_from([bytes, gzip.compress]),
)
def test_idx_round_trip(tmp_path_factory, array, encode):
    path = tmp_path_factory.mktemp("idx") / "data"
    path.write_bytes(encode(encode_idx(array)))
    np.testing.assert_array_equal(read_table(path), array.reshape(len(array), -1))


def test_idx_images_join_their_labels_on_request(tmp_path):
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(encode_idx(np.arange(4, dtype="u1").reshape(2, 1, 2))))
    labels = gzip.compress(encode_idx(np.array([7, 9], "u1")))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(labels)
    frame = read_table(path)
    assert get_rows(frame) == [[0, 1], [2, 3]]
    assert "images,labels" in frame.attrs["notes"][0]
    frame = read_table(path, variables="images,labels")
    assert frame.to_dict("list") == {"images1": [0, 2], "images2": [1, 3], "labels": [7, 9]}


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data + b"\0"])
def test_idx_of_the_wrong_length_is_refused(read_content, damage):
    with pytest.raises(TableError, match=r"IDX.*\(3, 2\)"):
        read_content(damage(encode_idx(X)))


def test_fcs_has_channel_names_and_undoes_the_gain(read_content):
    frame = read_content(encode_fcs(X, ["FSC-A", "FL1-A"], P2S="CD3", P2G=2), "tube.001")
    assert frame.to_dict("list") == {"FSC-A": [1.5, 3.25, 0.5], "FL1-A": [-1, 2, 3]}
    assert frame.attrs["notes"] == ["The channels' stains are 'FL1-A=CD3'."]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"TOT": 4}, "TOT is 4"),
        ({"NEXTDATA": 2000}, "several data sets"),
        ({"DATATYPE": "I", "P1B": 24, "P2B": 24}, "bit width"),
    ],
)
def test_fcs_errors(read_content, keywords, message):
    with pytest.raises(TableError, match=message):
        read_content(encode_fcs(X, ["a", "b"], **keywords), "t.fcs")
