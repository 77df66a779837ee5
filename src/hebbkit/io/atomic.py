"""Output files: suffix validation and atomic replacement."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hebbkit.errors import InputError

type PathLike = str | os.PathLike[str]

STDOUT_DESCRIPTOR, STDERR_DESCRIPTOR = 1, 2


def check_suffix(path: PathLike, suffixes: Collection[str]) -> str:
    """Return the suffix that selects the format of an output file.

    Args:
        path: The output file.
        suffixes: The supported suffixes, in lowercase and with their dots. The first is the
            default for a path without a suffix, such as /dev/stdout.

    Raises:
        InputError: The suffix of `path` is not supported.
    """
    suffix = Path(path).suffix.lower() or next(iter(suffixes))
    if suffix not in suffixes:
        raise InputError(
            f"cannot write {path}: the suffix {suffix} is not supported",
            advice=f"use {', '.join(suffixes)}",
        )
    return suffix


def check_output_location(path: PathLike) -> None:
    """Raise `OSError` if `path` is a directory, or if its parent directory does not exist."""
    if os.path.isdir(path):
        raise IsADirectoryError(f"cannot write {path}: it is a directory")
    if not os.path.exists(path) and not Path(path).resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its directory does not exist")


def is_standard_output(path: PathLike | None) -> bool:
    """Return whether `path` is None, "-" or a name of standard output, such as /dev/stdout."""
    return path is None or str(path) == "-" or _find_descriptor(path) == STDOUT_DESCRIPTOR


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, whose content goes to `path` on success.

    A regular file is replaced atomically and keeps its permissions. A pipe, a device or an open
    descriptor such as /dev/stdout receives a copy, so the caller may seek in either case.

    Raises:
        OSError: `path` cannot be written. An existing regular file is unchanged.
    """
    check_output_location(path)
    descriptor, suffix = _find_descriptor(path), Path(path).suffix
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
        with TemporaryDirectory() as directory:
            temporary_path = Path(directory, f"output{suffix}")
            yield temporary_path
            # Reopening a descriptor by name would truncate its file and lose its offset.
            target = path if descriptor is None else os.dup(descriptor)
            with open(target, "wb") as stream, temporary_path.open("rb") as content:
                shutil.copyfileobj(content, stream)
        return
    destination = Path(path).resolve()
    temporary_path = destination.with_name(f".{os.urandom(6).hex()}.tmp{suffix}")
    try:
        temporary_path.touch()
        if destination.exists():
            shutil.copymode(destination, temporary_path)
        yield temporary_path
        with temporary_path.open("rb+") as content:
            os.fsync(content.fileno())
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def _find_descriptor(path: PathLike) -> int | None:
    """Return the open file descriptor that `path` names, if any."""
    candidates = [STDOUT_DESCRIPTOR, STDERR_DESCRIPTOR]
    if (name := Path(path).name).isdecimal():  # as in /dev/fd/3
        candidates.append(int(name))
    for descriptor in candidates:
        with suppress(OSError, OverflowError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
