"""Weight vectors drawn as images."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from hebbkit import validation
from hebbkit.activations.grid import Grid
from hebbkit.arrays import FloatArray
from hebbkit.errors import InputError
from hebbkit.plot.style import get_or_create_axes

WEIGHT_ATTRIBUTES = "weights_", "prototypes_", "components_", "coef_", "weights"


def prototypes(model: object, image_shape: tuple[int, ...], ax: Axes | None = None) -> Axes:
    """Draw each unit's weights as an image, all on one color scale.

    Args:
        model: A fitted model, or weights of shape (n_units, n_inputs). A map's units keep their
            grid positions.
        image_shape: (height, width), or (height, width, 3) for RGB.
        ax: The Axes to draw on and return. By default, new ones.

    Raises:
        InputError: The model is not fitted, or `image_shape` does not match its weights.
    """
    weights = _get_weights(model)
    shape = tuple(validation.check_integer(size, "image_shape") for size in np.ravel(image_shape))
    if len(shape) < 2 or shape[2:] not in ((), (3,)) or math.prod(shape) != weights.shape[-1]:
        raise InputError(
            "image_shape must be (height, width) or (height, width, 3) with a product of "
            f"{weights.shape[-1]} weights, got {image_shape}",
            parameter="image_shape",
        )
    images, low, high = weights.reshape(-1, *shape), weights.min(), weights.max()
    column_count = math.ceil(math.sqrt(len(images)))
    square_grid = Grid(math.ceil(len(images) / column_count), column_count, False, False)
    mosaic = _tile_images(images, getattr(model, "grid_", None) or square_grid)

    is_rgb = len(shape) == 3
    color_options: dict[str, Any] = {"cmap": "gray"}
    if is_rgb:
        mosaic, color_options = np.nan_to_num((mosaic - low) / (high - low or 1), nan=1), {}
    elif low < -0.1 * high:
        limit = max(high, -low)
        cmap = colormaps["RdBu_r"].with_extremes(bad="0.8")  # white borders would read as zeros
        color_options = {"cmap": cmap, "vmin": -limit, "vmax": limit}
    ax = get_or_create_axes(ax, size=(6.4, np.clip(5.5 * len(mosaic) / mosaic.shape[1], 1.5, 8)))
    image = ax.imshow(mosaic, interpolation="nearest", **color_options)
    ax.set_axis_off()
    if not is_rgb:
        ax.figure.colorbar(image, ax=ax, shrink=0.8)
    return ax


def _get_weights(model: object) -> FloatArray:
    attributes = (getattr(model, name) for name in WEIGHT_ATTRIBUTES if hasattr(model, name))
    source = next(attributes, model)
    if source is None or hasattr(source, "fit"):
        raise InputError("the model has no weights", parameter="model", advice="train it first")
    weights = np.atleast_2d(validation.as_real_array(source, "weights")).astype(float)
    validation.check_finite(weights, "weights")
    return weights


def _tile_images(images: FloatArray, grid: Grid) -> FloatArray:
    """Arrange `images` on `grid`, separated by one pixel of NaN."""
    height, width = images.shape[1:3]
    x, y = grid.compute_positions(np.arange(len(images))).T
    tops = np.rint(y / grid.row_height).astype(int) * (height + 1)
    lefts = (x * (width + 1)).astype(int)
    mosaic = np.full((tops.max() + height, lefts.max() + width, *images.shape[3:]), np.nan)
    for image, top, left in zip(images, tops, lefts, strict=True):
        mosaic[top : top + height, left : left + width] = image
    return mosaic
