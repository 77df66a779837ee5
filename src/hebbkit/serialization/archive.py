"""The container format: a zip of one JSON manifest and the .npy arrays that it refers to."""

import json
import math
import os
import zipfile
from typing import IO, TypedDict

import numpy as np
from numpy.lib import format as npy

from hebbkit import __version__
from hebbkit.errors import InputError
from hebbkit.io.atomic import write_atomically

FORMAT_VERSION = 2
MANIFEST_NAME = "hebbkit.json"
MAX_MANIFEST_BYTES = 64 * 2**20
MAX_ARRAY_BYTES = 8 * 2**30  # of all arrays together, uncompressed
ARRAY_DTYPE_KINDS = "biufmMSU"
NPY_VERSION = 1, 0

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None


class Manifest(TypedDict):
    version: int
    written_by: str
    model: Json


class ModelFormatError(InputError):
    """A model file cannot be loaded."""


def write_archive(path: str | os.PathLike[str], model: Json, arrays: dict[str, np.ndarray]) -> None:
    """Write an encoded model and its arrays atomically. Equal input gives an identical file."""
    manifest = Manifest(version=FORMAT_VERSION, written_by=f"hebbkit {__version__}", model=model)
    text = json.dumps(manifest, allow_nan=False)
    if violation := _find_size_violation(len(text), sum(a.nbytes for a in arrays.values())):
        raise InputError(f"cannot save the model: {violation}")
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), text)  # a ZipInfo has a fixed timestamp
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy.write_array(stream, array, version=NPY_VERSION, allow_pickle=False)


def read_archive(stream: IO[bytes]) -> tuple[Manifest, dict[str, np.ndarray]]:
    """Return the manifest, and the arrays by name. Sizes are checked before any allocation."""
    if stream.read(2) != b"PK":
        raise ModelFormatError("it is not a hebbkit model")
    if not zipfile.is_zipfile(stream):
        raise ModelFormatError("the file is cut short or damaged")
    with zipfile.ZipFile(stream) as archive:
        members = {member.filename: member for member in archive.infolist()}
        if (manifest_member := members.pop(MANIFEST_NAME, None)) is None:
            raise ModelFormatError(f"it is not a hebbkit model: the zip has no {MANIFEST_NAME}")
        array_bytes = sum(member.file_size for member in members.values())
        if violation := _find_size_violation(manifest_member.file_size, array_bytes):
            raise ModelFormatError(violation)
        return _read_manifest(archive, manifest_member), {
            name.removesuffix(".npy"): _read_array(archive, member)
            for name, member in members.items()
        }


def _find_size_violation(manifest_bytes: int, array_bytes: int) -> str | None:
    for part, size, limit in (
        ("manifest", manifest_bytes, MAX_MANIFEST_BYTES),
        ("array data", array_bytes, MAX_ARRAY_BYTES),
    ):
        if size > limit:
            return f"its {part} is {size / 2**20:,.0f} MiB, over the limit of {limit >> 20:,} MiB"
    return None


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # With the other methods, zipfile decompresses without a bound, ignoring the declared size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} uses compression method {member.compress_type}")
    return archive.open(member)


def _read_manifest(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Manifest:
    with _open_member(archive, member) as stream:
        manifest = json.loads(stream.read(member.file_size))
    version = manifest["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"the format version is {version!r}")
    if version > FORMAT_VERSION:
        raise ModelFormatError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}",
            advice="upgrade hebbkit",
        )
    return manifest


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with _open_member(archive, member) as stream:
        if npy.read_magic(stream) != NPY_VERSION:
            raise ValueError(f"{member.filename} is not in .npy format 1.0")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in ARRAY_DTYPE_KINDS or not dtype.itemsize:
            raise ValueError(f"{member.filename} has the unsupported dtype {dtype}")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"the size of {member.filename} does not match its shape {shape}")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
