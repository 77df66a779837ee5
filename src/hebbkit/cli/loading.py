"""Load the rule or activation that an argument names: a built-in, or one in a Python file."""

import os
import runpy
import sys
import traceback
from collections.abc import Callable

from hebbkit.cli.common import parse_call
from hebbkit.errors import InputError, RuleError
lazy from hebbkit import activations, rules, validation
lazy from hebbkit.activations import Activation
lazy from hebbkit.rules import Rule


def load_rule(text: str) -> Rule:
    """Return the rule that `oja`, `bcm(tau=20)` or `my_rules.py:name` specifies."""
    return _load_definition(text, "rule", rules.get_rule)


def load_activation(text: str) -> Activation:
    """Return the activation that `sign`, `softmax(temperature=2)` or `file.py:name` specifies."""
    return _load_definition(text, "activation", activations.get_activation)


def _load_definition[T: (Rule, Activation)](text: str, kind: str, resolve: Callable[..., T]) -> T:
    if text.endswith(".py"):
        raise InputError(f"specify which {kind} in the file to use, as in {text}:name")
    stem, separator, call = text.rpartition(".py:")
    name, settings = parse_call(call)
    if separator:
        callables = _run_file(f"{stem}.py")
        return resolve(callables[validation.check_choice(name, kind, callables)])(**settings)
    return resolve(name)(**settings) if settings else resolve(name)


def _run_file(path: str) -> dict[str, Callable[..., object]]:
    """Execute a user's Python file, and return its global callables by name."""
    if not os.path.isfile(path):
        raise FileNotFoundError(f"cannot read {path}: there is no such file")
    sys.path.append(os.path.dirname(os.path.abspath(path)))  # it may import sibling modules
    try:
        namespace = runpy.run_path(path)
    except SyntaxError as error:
        raise RuleError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = [frame.lineno for frame in frames if frame.filename == path][-1]
        raise RuleError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
    return {name: value for name, value in namespace.items() if callable(value)}
