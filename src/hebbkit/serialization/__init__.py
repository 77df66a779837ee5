"""Model files: an .npz archive of arrays and JSON that is loaded without executing code."""

import os
from typing import Any

from hebbkit.escaping import escape_terminal
from hebbkit.model import Model
from hebbkit.serialization.archive import ModelFormatError, read_archive, write_archive
from hebbkit.serialization.decoder import Decoder, UserDefinitions, index_definitions
from hebbkit.serialization.encoder import Encoder
from hebbkit.serialization.registry import MODEL_NAMES, is_model

__all__ = ["ModelFormatError", "load", "save"]

MAX_REASON_LENGTH = 400  # a reason may quote a value from the file


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to a file atomically.

    Args:
        model: Any hebbkit model, trained or not.
        path: The file to write. No suffix is added.

    Raises:
        InputError: A parameter cannot be serialized, such as a schedule that is a plain function,
            or the model exceeds the format's size limit.
    """
    if not is_model(model):
        raise TypeError(
            f"cannot save a {type(model).__name__}: model must be one of {', '.join(MODEL_NAMES)}"
        )
    encoder = Encoder()
    write_archive(path, encoder.encode(model), encoder.arrays)


def load(
    path: str | os.PathLike[str], *, rules: UserDefinitions = (), allow_changed_rules: bool = False
) -> Any:
    """Read a model, which resumes training exactly where it stopped.

    Args:
        path: A file that `save` wrote, in this or an earlier release.
        rules: The user-defined rules and activations that the model needs: one, or a collection.
        allow_changed_rules: Accept one of `rules` even if it no longer computes what it did when
            the model was saved.

    Returns:
        A model of the class that was saved.

    Raises:
        ModelFormatError: The file is not a model, or is damaged or from a newer release. If a rule
            is missing or has changed, the error's `parameter` names the argument to set.
    """
    user_definitions = index_definitions(rules)
    with open(path, "rb") as stream:
        try:
            manifest, arrays = read_archive(stream)
            decoder = Decoder(arrays, manifest["version"], user_definitions, allow_changed_rules)
            if not is_model(model := decoder.decode(manifest["model"])):
                raise ValueError("the manifest describes no model")
            return model
        except ModelFormatError as error:
            cause = error
        except MemoryError as error:
            raise MemoryError(f"cannot load {path}: {str(error) or 'out of memory'}") from None
        except Exception as error:  # a damaged file can fail with any exception, in any library
            cause = ModelFormatError(f"the file is damaged ({type(error).__name__}: {error})")
    raise ModelFormatError(
        f"cannot load {path}: {escape_terminal(cause.reason[:MAX_REASON_LENGTH])}",
        parameter=cause.parameter,
        advice=cause.advice,
    )
