import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from hebbkit.errors import InputError
from hebbkit.io import audio


def write_audio(path, samples=(0.0, 0.5), subtype="PCM_16", **options):
    soundfile.write(path, np.asarray(samples), 8000, subtype, **options)
    return path


def copy_audio(source, destination, chunk_length=300):
    with (
        audio.open_reader(source) as reader,
        audio.open_writer(destination, reader.format) as writer,
    ):
        for start in range(0, reader.frame_count, chunk_length):
            writer.write(reader.read(start, min(start + chunk_length, reader.frame_count)))
    return soundfile.info(destination)


@pytest.mark.parametrize(
    ("suffix", "container", "subtype"),
    [
        ("wav", "WAV", "PCM_16"),
        ("wav", "WAVEX", "PCM_24"),
        ("wav", "WAV", "FLOAT"),
        ("flac", "FLAC", "PCM_16"),
        ("flac", "FLAC", "PCM_24"),
    ],
)
def test_a_copy_in_chunks_is_exact(tmp_path, rng, suffix, container, subtype):
    samples = rng.uniform(-1, 1, (1000, 3))
    source = write_audio(tmp_path / f"a.{suffix}", samples, subtype, format=container)
    info = copy_audio(source, tmp_path / f"b.{suffix}")
    assert (info.format, info.subtype, info.samplerate) == (container, subtype, 8000)
    assert_array_equal(soundfile.read(info.name)[0], soundfile.read(source)[0])


def test_ranges_may_overlap_nest_and_skip(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(audio, "MAX_READ_FRAMES", 7)
    samples = rng.normal(size=(100, 2))
    with audio.open_reader(write_audio(tmp_path / "a.wav", samples, "DOUBLE")) as reader:
        for start, stop in (0, 0), (0, 30), (5, 10), (8, 40), (40, 41), (70, 70), (90, 100):
            assert_array_equal(reader.read(start, stop), samples[start:stop])
        with pytest.raises(IndexError):
            reader.read(89, 100)


@pytest.mark.parametrize(
    ("subtype", "expected", "clipped_count"),
    [("PCM_16", 1, 2), ("PCM_24", 1, 2), ("ULAW", 0.98, 2), ("FLOAT", 1.5, 0)],
)
def test_samples_beyond_full_scale_never_wrap_around(tmp_path, subtype, expected, clipped_count):
    source = audio.AudioFormat(8000, 1, 3, "WAV", subtype)
    with audio.open_writer(tmp_path / "b.wav", source) as writer:
        writer.write(np.array([[1.5], [-1.5], [0]]))
    assert_allclose(soundfile.read(writer.path)[0], [expected, -expected, 0], atol=1e-3)
    assert writer.clipped_count == clipped_count


@pytest.mark.parametrize(
    ("source_container", "name", "expected"),
    [
        ("WAV", "b.flac", "FLAC"),
        ("WAV", "b.aif", "AIFF"),
        ("WAV", "b.AIFF", "AIFF"),
        ("WAV", "b.ogg", "OGG"),
        ("OGG", "b.wav", "WAV"),
        ("FLAC", "b.wav", "WAV"),
        ("FLAC", "b", "FLAC"),
    ],
)
def test_the_content_matches_the_suffix(tmp_path, source_container, name, expected):
    source = write_audio(tmp_path / "a.wav", np.zeros(500), None, format=source_container)
    assert copy_audio(source, tmp_path / name).format == expected


@pytest.mark.parametrize(("name", "message"), [("b.flac", "FLAC cannot hold"), ("b.m4a", "suffix")])
def test_an_unsuitable_suffix_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        copy_audio(write_audio(tmp_path / "a.wav", subtype="FLOAT"), tmp_path / name)


def test_more_than_4_gib_become_rf64_or_are_refused(tmp_path):
    source = audio.AudioFormat(48_000, 2, 2**30, "FLAC", "PCM_16")
    with audio.open_writer(tmp_path / "a.wav", source) as writer:
        writer.write(np.zeros((10, 2)))
    assert soundfile.info(writer.path).format == "RF64"
    assert audio.select_output_format("a.wav", source._replace(channel_count=1)).container == "WAV"
    with pytest.raises(InputError, match="at most 4 GiB"):
        audio.select_output_format("a.aiff", source)


def test_a_failure_leaves_the_existing_file(tmp_path):
    source = write_audio(tmp_path / "a.wav", [0, 0, 0, np.nan], "FLOAT")
    (tmp_path / "b.wav").write_text("existing")
    with pytest.raises(InputError, match=r"a\.wav contains NaN at row 3"):
        copy_audio(source, tmp_path / "b.wav", chunk_length=2)
    assert (tmp_path / "b.wav").read_text() == "existing"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_truncated_file_is_refused(tmp_path, rng):
    source = write_audio(tmp_path / "a.flac", rng.uniform(-1, 1, 20_000))
    source.write_bytes(source.read_bytes()[:20_000])
    with pytest.raises(InputError, match=r"cannot read .*a\.flac"):
        copy_audio(source, tmp_path / "b.flac")


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.wav", "no such file"), ("text.wav", "as audio"), ("text.raw", "no sample rate")],
)
def test_unreadable_files_are_named(tmp_path, name, message):
    for text_name in ("text.wav", "text.raw"):
        (tmp_path / text_name).write_text("not audio")
    with pytest.raises((OSError, InputError), match=message), audio.open_reader(tmp_path / name):
        pass
