import datetime
import decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import get_rows

from hebbkit.io.tables import TableError, read_chunks, read_table
from hebbkit.io.tables.formats import parquet


def write_parquet(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=100)
    return tmp_path / "t.parquet"


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([1, None], pa.uint8()), [1, None]),
        (pa.array([0.5, None], pa.float32()), [0.5, None]),
        (pa.array([decimal.Decimal("1.10"), None]), [1.1, None]),
        (pa.array([True, False, None]), ["True", "False", None]),
        (pa.array(["NA", "007", None]), ["NA", "007", None]),
        (pa.array(["b", None, "a"]).dictionary_encode(), ["b", None, "a"]),
        (pa.array([7, 8]).dictionary_encode(), [7, 8]),
        (pa.array([None, None]), [None, None]),
        (pa.array([datetime.date(2024, 12, 31)]), ["2024-12-31"]),
        (
            pa.array([datetime.datetime(2024, 12, 31), datetime.datetime(2024, 1, 2, 3, 4)]),
            ["2024-12-31", "2024-01-02 03:04:00"],
        ),
    ],
)
def test_column_types(tmp_path, array, expected):
    assert get_rows(read_table(write_parquet(tmp_path, x=array))) == [[value] for value in expected]


def test_labels_are_exact(tmp_path):
    path = write_parquet(tmp_path, a=[10**18 + 1, None], b=[2.0, 0.1], c=["NA", "x"])
    frame = read_table(path, labels=["a", "b", "c"])
    assert get_rows(frame) == [["1000000000000000001", "2", "NA"], [None, "0.1", "x"]]


def test_chunks_are_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 128)
    columns = {"x": list(range(250)), "kind": [f"k{index}" for index in range(250)]}
    chunks = list(read_chunks(write_parquet(tmp_path, **columns)))
    assert max(map(len, chunks)) == 64
    assert pd.concat(chunks).to_dict("list") == columns
    assert pd.concat(chunks).index.tolist() == list(range(1, 251))


@pytest.mark.parametrize(("name", "columns"), [(None, ["x"]), ("id", ["x", "id"])])
def test_only_a_named_pandas_index_is_a_column(tmp_path, name, columns):
    pd.DataFrame({"x": [1, 2]}, pd.Index([7, 3], name=name)).to_parquet(tmp_path / "t.pq")
    assert list(read_table(tmp_path / "t.pq")) == columns


def test_a_nested_column_must_be_ignored(tmp_path):
    path = write_parquet(tmp_path, x=[1], tags=[["a", "b"]])
    with pytest.raises(TableError, match=r"column 'tags'.*list.*ignore='tags'"):
        read_table(path)
    assert get_rows(read_table(path, ignore="tags")) == [[1, None]]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_string_encodings(tmp_path, encoding):
    table, path = pa.table({"kind": ["ab", None, "ac"]}), tmp_path / "t.parquet"
    pq.write_table(table, path, use_dictionary=False, column_encoding=encoding)
    assert get_rows(read_table(path)) == [["ab"], [None], ["ac"]]
