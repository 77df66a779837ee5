"""Parquet files, streamed in record batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hebbkit.arrays import BoolArray, FloatArray, IndexArray
from hebbkit.io.tables.blocks import BLOCK_CELLS, STRING, ColumnType, RawTable, format_numbers
from hebbkit.io.tables.messages import TableError
from hebbkit.io.tables.names import make_unique_names
from hebbkit.io.tables.source import Source, check_column_count, translate_errors

_DESCRIPTION = "a Parquet file"
_MIN_BATCH_ROWS = 64
_MAX_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class ParquetBlock:
    """A block of Arrow arrays. A column whose type is not read has its type in place of one."""

    index: pd.Index
    columns: list[pa.Array | pa.DataType]
    names: list[str]

    def get_text(self, column: int) -> pa.Array:
        array = self.columns[column]
        if isinstance(array, pa.DataType):
            reason = f"the type {array} is neither numbers nor text"
            raise TableError(
                reason, column=self.names[column], suggestions=[("ignore", self.names[column])]
            )
        if pa.types.is_floating(array.type):
            return format_numbers(np.asarray(array))
        if pa.types.is_boolean(array.type):
            return pc.if_else(array, "True", "False").cast(STRING)
        with translate_errors(_DESCRIPTION):
            strings = array.cast(STRING)
            strings.validate(full=True)
        if pa.types.is_timestamp(array.type):
            strings = pc.replace_substring_regex(strings, r"( 00:00:00)?\.0+$| 00:00:00$", "")
        return strings

    def get_numbers(self, columns: IndexArray, decimal: str | None) -> tuple[FloatArray, BoolArray]:
        values = np.empty((len(self.index), len(columns)), order="F")
        is_converted = np.zeros(len(columns), bool)
        for index, array in enumerate(self.columns[column] for column in columns.tolist()):
            if isinstance(array, pa.Array) and _is_numeric(array.type):
                values[:, index], is_converted[index] = array.to_numpy(zero_copy_only=False), True
        return values, is_converted

    def get_last_cells(self) -> pa.Array:
        return pa.array([], STRING)


def read_parquet(source: Source) -> RawTable:
    """Return the table in a Parquet file, without an unnamed pandas index."""
    with translate_errors(_DESCRIPTION):
        file = pq.ParquetFile(source.stream)
        schema, metadata = file.schema_arrow, file.metadata
        check_column_count(len(schema), is_transposable=False)
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        if len({field.name for field in fields}) < len(fields):
            raise TableError("the columns' names are not unique", advice="rename them")
        strings = [field.name for field in fields if _is_string(field.type)]
        delta_sizes = _check_row_groups(metadata, {*strings}, source)
        # As dictionaries, repeated strings can be measured before they are expanded.
        file = pq.ParquetFile(
            source.stream,
            metadata=metadata,
            read_dictionary=[name for name in strings if name not in delta_sizes],
            pre_buffer=False,
            buffer_size=1 << 16,
        )
    if len(fields) < len(schema):
        source.notes.add("Left out the index that pandas stored.")
    names = make_unique_names(field.name for field in fields)
    readable = [field.name for field in fields if _is_readable(field.type)]
    if not readable:
        raise TableError("no column holds numbers or text")
    batch_size = min(BLOCK_CELLS // len(readable), _MAX_BATCH_ROWS)
    batch_size = min(batch_size, int(source.memory_limit // max(1, sum(delta_sizes.values()))))
    batch_size = max(batch_size, _MIN_BATCH_ROWS)

    def iter_blocks() -> Iterator[ParquetBlock]:
        start = 1
        with translate_errors(_DESCRIPTION):
            for batch in file.iter_batches(batch_size, columns=readable, use_threads=False):
                arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
                byte_count = sum(_count_string_bytes(arrays[name]) for name in strings)
                source.check_memory(byte_count, "remove the columns of long text")
                index = pd.RangeIndex(start, start + len(batch), name="row")
                yield ParquetBlock(index, [arrays.get(f.name, f.type) for f in fields], names)
                start += len(batch)

    types = {i: ColumnType.TEXT for i, field in enumerate(fields) if _is_string(field.type)}
    return RawTable(names, True, iter_blocks(), types)


def _check_row_groups(
    metadata: pq.FileMetaData, strings: set[str], source: Source
) -> dict[str, int]:
    """Check each row group's size, and find the string columns with a delta encoding.

    Returns:
        For each such column, which Arrow cannot read as a dictionary, a bound on the bytes that
        one row copies from the previous row.
    """
    delta_sizes: dict[str, int] = {}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        source.check_memory(group.total_byte_size, "write it with smaller row groups")
        for column in map(group.column, range(group.num_columns)):
            name, encodings = column.path_in_schema, column.encodings
            if name in strings and any(encoding.startswith("DELTA") for encoding in encodings):
                size = column.total_uncompressed_size * ("DELTA_BYTE_ARRAY" in encodings)
                delta_sizes[name] = max(delta_sizes.get(name, 0), size)
    return delta_sizes


def _is_numeric(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type)


def _is_string(data_type: pa.DataType) -> bool:
    data_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    return data_type in (pa.string(), STRING, pa.string_view())


def _is_readable(data_type: pa.DataType) -> bool:
    is_scalar = pa.types.is_primitive(data_type) and not pa.types.is_fixed_size_binary(data_type)
    return (
        is_scalar
        or _is_string(data_type)
        or pa.types.is_decimal(data_type)
        or data_type == pa.null()
    )


def _count_string_bytes(array: pa.Array) -> int:
    if not isinstance(array, pa.DictionaryArray):
        return array.nbytes
    lengths = pc.binary_length(array.dictionary.cast(STRING))
    return pc.sum(lengths.take(array.indices)).as_py() or 0
