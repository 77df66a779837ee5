"""The on-disk cache of compiled kernels.

An entry is a directory named by a content hash. It holds the kernel's specialized source, beside
which Numba stores the machine code.
"""

import os
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

lazy import platformdirs

ENTRY_PREFIX = "hebbkit_"
SOURCE_NAME = "kernel.py"
MAX_ENTRY_COUNT = 2000  # of about 60 kB each
MAX_UNUSED_SECONDS = 30 * 24 * 3600


def get_cache_directory() -> Path:
    """Return `NUMBA_CACHE_DIR` if it is set, and otherwise the user's cache directory."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("hebbkit"))


def open_entry(digest: str, source: str) -> Path | None:
    """Create an entry or mark it as used, and return its source file, or None if unwritable."""
    path = get_cache_directory().absolute() / f"{ENTRY_PREFIX}{digest}" / SOURCE_NAME
    try:
        if path.is_file() and path.read_bytes() == source.encode():
            path.touch()
        else:
            _prune_once()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.encode())
    except OSError:
        return None
    return path


def remove_entry(source_path: Path) -> None:
    """Delete an entry. Under `NUMBA_CACHE_DIR`, Numba adds a sibling with a longer name."""
    entry = source_path.parent
    for directory in entry.parent.glob(f"{entry.name}*"):
        shutil.rmtree(directory, ignore_errors=True)


def prune_entries() -> None:
    """Delete the entries that are long unused, and the least recently used past the limit."""
    last_uses = {}
    for path in get_cache_directory().glob(f"{ENTRY_PREFIX}*/{SOURCE_NAME}"):
        with suppress(OSError):  # another process may be pruning too
            last_uses[path] = path.stat().st_mtime
    for rank, path in enumerate(sorted(last_uses, key=last_uses.__getitem__, reverse=True)):
        if rank >= MAX_ENTRY_COUNT or time.time() - last_uses[path] > MAX_UNUSED_SECONDS:
            remove_entry(path)


_prune_once = cache(prune_entries)
