import inspect
import os
import runpy
from pathlib import Path

import pytest
from matplotlib import font_manager, pyplot, rcParams

import hebbkit as hk


@pytest.mark.parametrize("name", hk.plot.__all__)
def test_each_export_is_a_documented_function(name):
    function = getattr(hk.plot, name)
    assert inspect.isfunction(function) and function.__doc__


@pytest.mark.parametrize(
    "suffix, signature", [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")]
)
def test_saving_axes_writes_their_figure_without_side_effects(tmp_path, suffix, signature):
    figures, settings, path = pyplot.get_fignums(), dict(rcParams), tmp_path / f"weights.{suffix}"
    hk.plot.save_figure(hk.plot.weights(hk.Layer("oja").trace([[1, 2]])), path)
    assert path.read_bytes().startswith(signature)
    assert list(tmp_path.iterdir()) == [path]
    assert (pyplot.get_fignums(), dict(rcParams)) == (figures, settings)


def test_a_saved_trace_has_the_size_of_a_slide(tmp_path):
    hk.plot.save_trace(hk.Layer("oja").trace([[1, 2]]), tmp_path / "run.png")
    assert pyplot.imread(tmp_path / "run.png").shape[:2] == (1080, 1920)


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each missing glyph
def test_any_installed_font_supplies_missing_glyphs(tmp_path):
    fonts = (font_manager.get_font(path) for path in font_manager.findSystemFonts())
    if not any(font.get_char_index(ord("花")) for font in fonts) and "CI" not in os.environ:
        pytest.skip("no CJK font is installed")
    _, ax = hk.plot.new_figure()
    ax.set_title("花萼 length")
    hk.plot.save_figure(ax, tmp_path / "title.png")
    assert len(ax.title.get_fontfamily()) == 2


@pytest.mark.parametrize(
    "script, expected_shape", [("check_exercise.py", (600, 1066)), ("hebb_lesson.py", (288, 1008))]
)
def test_an_example_writes_its_image(script, expected_shape, tmp_path, monkeypatch):
    path = tmp_path / "image.png"
    monkeypatch.setattr("sys.argv", [script, str(path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / script), run_name="__main__")
    assert pyplot.imread(path).shape[:2] == expected_shape
