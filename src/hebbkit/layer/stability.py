"""The largest learning rate at which Widrow-Hoff is stable."""

import numpy as np

from hebbkit import validation
from hebbkit.arrays import FloatArray, MatrixLike
from hebbkit.data.source import DataSource, as_data_source


def max_learning_rate(X: MatrixLike, *, bias: bool = False, batch_size: int = 1) -> float:
    """Return the rate below which no Widrow-Hoff step on X, in order, increases the error.

    For single samples, that is 2 / max ‖x‖². For summed batches it is 2 / λ, with λ the largest
    eigenvalue of any batch's XᵀX. For one batch of all the rows, MATLAB's `maxlinlr` is half of it.

    Args:
        X: (n_samples, n_inputs).
        bias: Whether the layer has a bias, whose input of 1 counts in ‖x‖².
        batch_size: As in `Layer.learn`.
    """
    source = as_data_source(X)
    source = source.take(np.arange(source.shape[0])) if source.is_lazy else source
    source.check_finite()
    if validation.check_integer(batch_size, "batch_size") == 1:
        parts = map(source.read, validation.iter_row_slices(*source.shape))
        max_eigenvalue = max(np.square(part).sum(axis=1).max() for part in parts) + bool(bias)
    else:
        batches = validation.iter_row_slices(source.shape[0], 1, batch_size)
        grams = (_compute_gram(source.slice_rows(batch), bool(bias)) for batch in batches)
        max_eigenvalue = max(np.linalg.eigvalsh(gram)[-1] for gram in grams)
    return float(2 / max_eigenvalue) if max_eigenvalue > 0 else np.inf


def _compute_gram(batch: DataSource, has_bias: bool) -> FloatArray:
    """Return XᵀX, or XXᵀ if that is smaller: their largest eigenvalues are the same."""
    sample_count, input_count = batch.shape
    if sample_count <= input_count:
        samples = batch.read(slice(None))
        return samples @ samples.T + has_bias
    gram = np.zeros((input_count + 1, input_count + 1))
    for samples in map(batch.read, validation.iter_row_slices(sample_count, input_count)):
        extended = np.column_stack([samples, np.full(len(samples), has_bias)])
        gram += extended.T @ extended
    return gram
