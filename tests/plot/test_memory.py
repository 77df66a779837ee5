import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hebbkit.plot.memory import FALSE_NEGATIVE, FALSE_POSITIVE, OFF, ON, UNKNOWN, recalled_patterns


@pytest.mark.parametrize("off", [0, -1])
def test_a_column_shows_the_cue_the_result_and_the_nearest_pattern(off):
    patterns = [[off, off, off, off, 1, 1], [1, 1, 1, off, off, off]]
    cue, result = [1, np.nan, off, 1, off, off], [1, 1, off, 1, off, off]
    figure = recalled_patterns(patterns, cue, result, image_shape=(2, 3), names=["a", "$b$"])
    images = [ax.images[0].get_array() for ax in figure.axes]
    assert_array_equal(images[0], [[ON, UNKNOWN, OFF], [ON, OFF, OFF]])
    assert_array_equal(images[1], [[ON, ON, FALSE_NEGATIVE], [FALSE_POSITIVE, OFF, OFF]])
    assert_array_equal(images[2], [[ON, ON, ON], [OFF, OFF, OFF]])
    assert figure.axes[2].get_xlabel() == "\\$b\\$\n2 apart"
    assert [text.get_text() for text in figure.legends[0].texts] == ["unknown", "extra", "missing"]


@pytest.mark.parametrize(
    ("shape", "expected_shape"), [((35,), (7, 5)), ((37,), (7, 6)), ((2, 8), (2, 8))]
)
def test_flat_patterns_are_reshaped_and_images_are_not(rng, shape, expected_shape):
    patterns = rng.random((1, *shape)) < 0.5
    image = recalled_patterns(patterns, patterns, patterns).axes[0].images[0].get_array()
    assert image.shape == expected_shape
    assert_array_equal(image.compressed(), patterns.ravel())


def test_the_title_reports_omitted_cues():
    patterns = np.eye(20)
    figure = recalled_patterns(patterns, patterns, patterns)
    assert (len(figure.axes), figure.get_suptitle()) == (36, "The first 12 of 20 cues")


def test_inconsistent_shapes_raise():
    with pytest.raises(ValueError, match="4 elements"):
        recalled_patterns(np.eye(4), np.eye(4), np.eye(4), image_shape=(3, 3))
    with pytest.raises(ValueError, match="4 cues and 1 results"):
        recalled_patterns(np.eye(4), np.eye(4), np.ones(4))
