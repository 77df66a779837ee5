"""A content hash of values, including all that the functions among them reference.

Numba's cache watches only a function's own file, so it would run stale code after an edit to a
helper or a constant elsewhere. With this hash in the cache key, an edit makes a new entry.
"""

import hashlib
from collections.abc import Callable, Iterator
from enum import Enum, EnumType
from functools import partial
from types import CodeType, FunctionType, ModuleType, NoneType

import numpy as np

from hebbkit.jit import introspection

LITERAL_TYPES = NoneType, bool, int, float, complex, str, bytes, slice, np.dtype, np.generic


class Fingerprint:
    """The hash of some values at one point in time.

    Attributes:
        digest: The hash, in hexadecimal.
        is_persistent: Whether the digest describes only contents, and so is valid in another
            process. An opaque object, such as a compiled function, is hashed by its identity.
    """

    def __init__(self, *values: object) -> None:
        self.is_persistent = True
        self._visited: set[object] = set()
        self._bindings: list[tuple[Callable[[], object], object]] = []
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        description = "\n".join(self._describe(values, ()))
        self.digest = hashlib.sha256(description.encode()).hexdigest()[:24]

    def is_current(self) -> bool:
        """Return whether no referenced name was rebound, and no referenced array was modified."""
        for get_value, value in self._bindings:
            if get_value() is not value:
                return False
        return not self._arrays or all(array.tobytes() == data for array, data in self._arrays)

    def _describe(self, value: object, names: tuple[str, ...]) -> Iterator[str]:
        """Yield lines that identify `value`. `names` are the attributes that may be read of it."""
        match value:
            case Fingerprint():
                self.is_persistent &= value.is_persistent
                yield value.digest
            case Enum():
                yield from self._describe((type(value), value.name), names)
            case EnumType():
                members = tuple((member.name, member.value) for member in value)  # type: ignore[var-annotated]
                yield from self._describe((value.__qualname__, repr(value.__bases__), members), ())
            case tuple() | frozenset():
                yield f"{type(value).__name__} {len(value)} {getattr(value, '_fields', '')}"
                for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                    yield from self._describe(item, names)
            case np.ndarray():
                self._arrays.append((value, data := value.tobytes()))
                yield f"{value.dtype} {value.shape} {hashlib.sha256(data).hexdigest()}"
            case CodeType():
                yield f"{value.co_code.hex()} {value.co_exceptiontable.hex()} {value.co_names}"
                yield f"{value.co_varnames} {value.co_freevars} {value.co_argcount}"
                yield from self._describe(value.co_consts, names)
            case _ if isinstance(value, LITERAL_TYPES):
                yield repr(value)
            case _ if introspection.is_library_object(value):
                yield f"{getattr(value, '__module__', '')} {getattr(value, '__name__', value)}"
            case FunctionType():
                yield from self._describe_function(value)
            case ModuleType():
                yield from self._describe_module(value, names)
            case _:
                self.is_persistent = False
                yield f"object {id(value)}"

    def _describe_function(self, function: FunctionType) -> Iterator[str]:
        yield function.__qualname__
        if function in self._visited:
            return
        self._visited.add(function)
        references, namespace = introspection.get_references(function), function.__globals__
        for name in references.keys() & namespace.keys():
            self._watch(partial(namespace.get, name))
        for cell in function.__closure__ or ():
            self._watch(partial(getattr, cell, "cell_contents"))
        self._watch(partial(getattr, function, "__code__"))
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        contents = function.__code__, defaults, tuple(references.items())
        yield from self._describe(contents, introspection.list_names(function))

    def _describe_module(self, module: ModuleType, names: tuple[str, ...]) -> Iterator[str]:
        yield module.__name__
        if (module, names) not in self._visited:
            self._visited.add((module, names))
            members = introspection.get_module_members(module, names)
            for name in members:
                self._watch(partial(vars(module).get, name))
            yield from self._describe(tuple(members.items()), names)

    def _watch(self, get_value: Callable[[], object]) -> None:
        self._bindings.append((get_value, get_value()))
