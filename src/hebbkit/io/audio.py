"""Read and write audio files in chunks, as float64 arrays of (frame_count, channel_count)."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from hebbkit import validation
from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.io.atomic import PathLike, check_suffix, write_atomically

CONTAINERS = {
    ".wav": "WAV",
    ".flac": "FLAC",
    ".aif": "AIFF",
    ".aiff": "AIFF",
    ".au": "AU",
    ".caf": "CAF",
    ".mp3": "MP3",
    ".ogg": "OGG",
    ".raw": "RAW",
    ".rf64": "RF64",
    ".w64": "W64",
}
WAV_CONTAINERS = ("WAV", "WAVEX", "RF64")
LOSSY_CONTAINERS = ("MP3", "OGG")
FLOAT_SUBTYPES = ("FLOAT", "DOUBLE")
SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}  # others: at most 1
# These containers store their sizes in 32 bits. The limit leaves room for a header.
SIZE_LIMITED_CONTAINERS = ("WAV", "WAVEX", "AIFF", "AU")
MAX_DATA_BYTES = 2**32 - 2**16
MAX_READ_FRAMES = 2**20


class AudioFormat(NamedTuple):
    """A file's layout. `container` and `subtype` are libsndfile's names."""

    sample_rate: int
    channel_count: int
    frame_count: int
    container: str
    subtype: str


class AudioReader:
    """Reads overlapping ranges of a file in one pass. Integer samples are scaled to ±1."""

    def __init__(self, path: PathLike, file: soundfile.SoundFile) -> None:
        self.path, self._file = path, file
        self.format = AudioFormat(
            file.samplerate, file.channels, file.frames, file.format, file.subtype
        )
        self.sample_rate: float = file.samplerate
        self.channel_count: int = file.channels
        self.frame_count: int = file.frames
        self._buffer, self._position = np.empty((0, file.channels)), 0  # of the buffer's end

    def read(self, start: int, stop: int) -> FloatArray:
        """Return the frames from `start` to `stop`. `start` must never decrease.

        Raises:
            InputError: The file is damaged, or a sample is not finite.
        """
        if start < self._position - len(self._buffer):
            raise IndexError(f"frame {start} of {self.path} is no longer buffered")
        chunks = [self._buffer[len(self._buffer) - max(self._position - start, 0) :]]
        while self._position < stop:
            skipped_count = max(start - self._position, 0)
            chunks.append(self._read_next(stop - self._position)[skipped_count:])
        self._buffer = np.concatenate(chunks)
        return self._buffer[: stop - start]

    def _read_next(self, max_frame_count: int) -> FloatArray:
        with _translate_errors(InputError, f"cannot read {self.path}"):
            chunk = self._file.read(min(max_frame_count, MAX_READ_FRAMES), always_2d=True)
        if len(chunk) == 0:
            raise InputError(
                f"cannot read {self.path}: it ends after {self._position:,} of the "
                f"{self.frame_count:,} samples that its header declares"
            )
        validation.check_finite(chunk, str(self.path), row_offset=self._position)
        self._position += len(chunk)
        return chunk


class AudioWriter:
    """Appends to a file. `clipped_count` counts the samples beyond an integer format's range."""

    def __init__(self, path: PathLike, file: soundfile.SoundFile) -> None:
        self.path, self._file = path, file
        self.clipped_count = 0

    def write(self, chunk: FloatArray) -> None:
        if self._file.subtype not in FLOAT_SUBTYPES:
            self.clipped_count += int(np.count_nonzero(np.abs(chunk) > 1))
            chunk = np.clip(chunk, -1, 1)
        with _translate_errors(OSError, f"cannot write {self.path}"):
            self._file.write(chunk)


@contextmanager
def open_reader(path: PathLike) -> Iterator[AudioReader]:
    """Open an audio file that has at least one sample."""
    if not os.path.exists(path):
        raise FileNotFoundError(f"cannot read {path}: there is no such file")
    if Path(path).suffix.lower() == ".raw":
        raise InputError(
            f"cannot read {path}: raw audio has no sample rate", advice="convert it to WAV"
        )
    with _translate_errors(InputError, f"cannot read {path} as audio"):
        file = soundfile.SoundFile(os.fspath(path))
    with file:
        if file.frames == 0:
            raise InputError(f"{path} has no samples")
        yield AudioReader(path, file)


@contextmanager
def open_writer(path: PathLike, source: AudioFormat) -> Iterator[AudioWriter]:
    """Write a file atomically, in the format that `select_output_format` returns."""
    rate, channel_count, _, container, subtype = select_output_format(path, source)
    with write_atomically(path) as temporary_path:
        with _translate_errors(OSError, f"cannot write {path}"):
            file = soundfile.SoundFile(
                str(temporary_path), "w", rate, channel_count, subtype, format=container
            )
        with file:
            yield AudioWriter(path, file)


def select_output_format(path: PathLike, source: AudioFormat) -> AudioFormat:
    """Return `source` in the container that the suffix of `path` names, or its own if it has none.

    A WAV file above 4 GiB becomes RF64. The encoding changes only to or from a lossy container.

    Raises:
        InputError: The suffix is unknown, or its container cannot hold the samples.
    """
    container, subtype = source.container, source.subtype
    if Path(path).suffix:
        requested = CONTAINERS[check_suffix(path, CONTAINERS)]
        container = container if requested == "WAV" and container in WAV_CONTAINERS else requested
    if container != source.container and {container, source.container} & {*LOSSY_CONTAINERS}:
        subtype = soundfile.default_subtype(container) or "PCM_16"
    byte_count = source.frame_count * source.channel_count * SAMPLE_BYTES.get(subtype, 1)
    if byte_count > MAX_DATA_BYTES and container in SIZE_LIMITED_CONTAINERS:
        if container not in WAV_CONTAINERS:
            raise InputError(
                f"cannot write {path}: {container} holds at most 4 GiB, and the samples take "
                f"{byte_count / 2**30:.1f} GiB",
                advice="use .wav, which is then written as RF64",
            )
        container = "RF64"
    if not soundfile.check_format(container, subtype):
        raise InputError(
            f"cannot write {path}: {container} cannot hold the input's {subtype} samples",
            advice="use the input's suffix",
        )
    return source._replace(container=container, subtype=subtype)


@contextmanager
def _translate_errors(error_type: type[Exception], context: str) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise error_type(f"{context}: {error.error_string}") from None
