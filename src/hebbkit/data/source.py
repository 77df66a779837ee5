"""Selects the `DataSource` implementation for a table."""

from typing import Any

import numpy as np

from hebbkit import validation
from hebbkit.arrays import EMPTY_VECTOR, FloatArray, MatrixLike
from hebbkit.data.base import DataSource
from hebbkit.data.chunked import Chunked
from hebbkit.data.in_memory import DenseSource, as_in_memory_table, select_in_memory_class
from hebbkit.data.lazy import ChunkedSource, DaskSource
from hebbkit.errors import InputError

__all__ = ["DataSource", "as_data_source", "create_data_source"]


def as_data_source(X: MatrixLike | DataSource) -> DataSource:
    """Validate the type and shape of a user's table, without reading its elements.

    Args:
        X: (n_samples, n_inputs), or (n_inputs,) for one sample: an array-like, a sparse matrix, a
            `Chunked` table, a Dask collection or an xarray object. A source is returned unchanged.

    Raises:
        InputError: `X` is empty, is not 1-D or 2-D, or does not hold real numbers.
    """
    if type(X) is np.ndarray:
        return DenseSource(_as_matrix(validation.as_real_array(X, "X")), EMPTY_VECTOR, EMPTY_VECTOR)
    if isinstance(X, DataSource):
        return X
    if isinstance(X, Chunked):
        return ChunkedSource(X)
    if validation.is_dask(X):
        return DaskSource(_as_matrix(validation.as_dask_array(X)).rechunk({1: -1}))
    return create_data_source(_as_matrix(as_in_memory_table(X, "X")))


def create_data_source(
    table: Any,
    shift: FloatArray = EMPTY_VECTOR,
    scale: FloatArray = EMPTY_VECTOR,
    allow_nan: bool = False,
    row_offset: int = 0,
    name: str = "X",
) -> DataSource:
    """Wrap a table that is already validated. The arguments are the fields of `DataSource`."""
    source_class: type[DataSource]
    if isinstance(table, np.ndarray):
        source_class = DenseSource
    elif isinstance(table, Chunked):
        source_class = ChunkedSource
    else:
        source_class = DaskSource if validation.is_dask(table) else select_in_memory_class(table)
    return source_class(table, shift, scale, allow_nan, row_offset, name)


def _as_matrix(X: Any) -> Any:
    if X.ndim not in (1, 2):
        raise InputError(
            f"X must be one sample or a table of them, not of shape {X.shape}", parameter="X"
        )
    if 0 in X.shape:
        raise InputError(f"X has no samples, or no inputs: its shape is {X.shape}", parameter="X")
    return X[None] if X.ndim == 1 else X
