"""Binary files of arrays: NumPy, MATLAB, IDX and FCS."""

import gzip
import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
lazy import flowio
lazy from scipy.io import loadmat, whosmat
lazy from scipy.sparse import issparse

from hebbkit.io.tables.blocks import RawTable
from hebbkit.io.tables.formats.arrays import Variables, make_array_table, select_variables
from hebbkit.io.tables.messages import TableError, format_list
from hebbkit.io.tables.source import PYTHON_CELL_BYTES, Source, translate_errors

_NUMPY_DESCRIPTION = "a NumPy file of numbers or text"
_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAT_HEADER_BYTES = 128
_MAT_COMPRESSED_TYPE = 15


def read_npy(source: Source) -> RawTable:
    """Return the table in one memory-mapped array."""

    def map_array() -> Variables:
        with translate_errors(_NUMPY_DESCRIPTION):
            return {"array": np.lib.format.open_memmap(source.path, mode="r")}

    return make_array_table(map_array, source)


def read_npz(source: Source) -> RawTable:
    """Return the table in the selected arrays of a .npz archive."""
    with translate_errors(_NUMPY_DESCRIPTION), np.lib.npyio.NpzFile(source.stream) as archive:
        names = select_variables(archive.files, source.options)
        assert archive.zip is not None
        byte_count = sum(archive.zip.getinfo(f"{name}.npy").file_size for name in names)
        source.check_memory(byte_count, "save it with numpy.save")
        variables = {name: np.asarray(archive[name]) for name in names}
    return make_array_table(lambda: variables, source)


def read_mat(source: Source) -> RawTable:
    """Return the table in the selected variables of a MAT file of version 4 to 7."""
    with translate_errors("a MAT file of version 7 or lower"):
        headers = whosmat(source.stream)
        names = select_variables([name for name, _, _ in headers], source.options)
        sizes, byte_count = _iter_mat_sizes(source.stream), 0
        for name, shape, matlab_class in headers:
            size = next(sizes, 0)
            if name in names:
                element_bytes = 4 * PYTHON_CELL_BYTES if matlab_class in ("cell", "struct") else 1
                is_sparse = matlab_class in ("sparse", "logical")  # a sparse logical too
                byte_count += size + (
                    8 * sum(shape) if is_sparse else element_bytes * math.prod(shape)
                )
        source.check_memory(byte_count, "save it uncompressed, with the option -v6")
        source.stream.seek(0)
        loaded = loadmat(source.stream, variable_names=names, spmatrix=False)
        variables = {
            name: loaded[name].tocsr() if issparse(loaded[name]) else _unwrap_cells(loaded[name])
            for name in names
        }
    return make_array_table(lambda: variables, source)


def _iter_mat_sizes(stream: BinaryIO) -> Iterator[int]:
    """Yield the uncompressed size of each variable of a MAT file of version 5 to 7."""
    stream.seek(0)
    header = stream.read(_MAT_HEADER_BYTES)
    tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
    while header.endswith((b"IM", b"MI")) and (data := stream.read(tag.size)):
        element_type, size = tag.unpack(data)
        end = stream.tell() + size
        if element_type == _MAT_COMPRESSED_TYPE:
            _, size = tag.unpack(zlib.decompressobj().decompress(stream.read(1024), tag.size))
        stream.seek(end)
        yield size


def _unwrap_cells(array: np.ndarray) -> np.ndarray:
    """Convert a cell array of single strings or numbers to strings."""
    if array.dtype != object or any(np.size(cell) > 1 for cell in array.flat):
        return array
    cells = [str(np.ravel(cell)[0]) if np.size(cell) else "" for cell in array.flat]
    return np.array(cells, np.dtypes.StringDType()).reshape(array.shape)


def read_idx(source: Source) -> RawTable:
    """Return the table in an IDX file. `variables` can join MNIST's labels to its images."""
    path = Path(source.path)
    labels_path = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    has_labels = "images" in path.name and labels_path.is_file()
    names = ["images"]
    if source.options.variables:
        names = select_variables(["images", "labels"][: 1 + has_labels], source.options)
    elif has_labels:
        source.notes.add(f"To add {labels_path.name}, set the variables option to images,labels.")
    variables = {}
    for name in names:
        if name == "images":
            variables[name] = _load_idx(source.stream, source)
        else:
            with (gzip.open if labels_path.suffix == ".gz" else open)(labels_path, "rb") as stream:
                variables[name] = _load_idx(stream, source)  # type: ignore[arg-type]
    return make_array_table(lambda: variables, source)


def _load_idx(stream: BinaryIO, source: Source) -> np.ndarray:
    with translate_errors("an IDX file"):
        _, type_code, dimension_count = struct.unpack(">HBB", stream.read(4))
        shape = struct.unpack(f">{dimension_count}I", stream.read(4 * dimension_count))
        dtype = np.dtype(_IDX_DTYPES[type_code])
        byte_count = math.prod(shape) * dtype.itemsize
        source.check_memory(byte_count, "decompress it, or check that it is not damaged")
        data = stream.read(byte_count + 1)
        if len(data) != byte_count:
            raise ValueError(f"the data does not have the header's shape, {shape}")
        return np.frombuffer(data, dtype).reshape(shape)


def read_fcs(source: Source) -> RawTable:
    """Return the events of a flow cytometry file, with its gains and log amplifiers undone."""
    # FlowIO warns of an end offset that is off by one, which the event count verifies.
    with translate_errors("an FCS file"), warnings.catch_warnings(action="ignore"):
        try:
            data = flowio.FlowData(source.stream, ignore_offset_error=True)
        except flowio.exceptions.MultipleDataSetsError:
            raise TableError("the FCS file has several data sets", advice="export one") from None
        if np.ndim(data.events) == 0:
            reason = "the FCS file's data type or bit width is not read"
            raise TableError(reason, advice="export it with 32-bit floats, or as CSV")
        events, names = data.as_array(), data.pnn_labels
        if events.shape != (data.event_count, len(names)):
            raise ValueError(f"$TOT is {data.event_count}, but the data has {len(events)} events")
    pairs = zip(names, data.pns_labels, strict=True)
    if stains := [f"{name}={stain}" for name, stain in pairs if stain.strip() not in ("", name)]:
        source.notes.add(f"The channels' stains are {format_list(stains)}.")
    return make_array_table(lambda: {"events": events}, source, names)
