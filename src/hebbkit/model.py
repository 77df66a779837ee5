"""The base class of all models: declared state, transactions and cached derived values."""

import functools
import threading
import time
from collections.abc import Callable
from types import MethodType
from typing import Any, ClassVar, Concatenate, Protocol, Self, SupportsIndex

type State = dict[str, Any]
type Checkpoint[T] = Callable[[], T]

LOCK_POLL_SECONDS = 0.0001


class Checkpointable(Protocol):
    """An object that training modifies in place."""

    def create_checkpoint(self) -> Checkpoint[Self]:
        """Return a function that builds an independent copy of the object as it is now."""


class _Guard:
    """The synchronization state of one model, which is neither saved nor rolled back."""

    __slots__ = ("cache", "checkpoint", "lock", "version")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.checkpoint: Checkpoint[Model] | None = None  # of the outermost open transaction
        self.version = 0
        self.cache: dict[str, tuple[int, Any]] = {}


class Model:
    """A model whose changes are atomic.

    A subclass declares its state with `get_state` and `from_state`, and changes it only in
    `@transactional` methods. It rebinds an attribute to change it, unless the attribute is listed
    in `_mutable_attributes`.
    """

    __slots__ = ("__dict__", "__weakref__", "_guard")

    _guard: _Guard
    # Names of the attributes that are `Checkpointable`. They may also be None or absent.
    _mutable_attributes: ClassVar[tuple[str, ...]] = ()

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        model = super().__new__(cls)
        model._guard = _Guard()
        return model

    def get_state(self) -> State:
        """Return all that is needed to resume training, under the keys of the file format."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Build a model from the result of `get_state`, validating every type and shape."""
        raise NotImplementedError

    def create_checkpoint(self) -> Checkpoint[Self]:
        """Return a function that builds an independent copy of the model as it is now."""
        attributes = self.__dict__.copy()
        for name in self._mutable_attributes:
            if (member := attributes.get(name)) is not None:
                attributes[name] = member.create_checkpoint()
        return MethodType(_build_model, (type(self), attributes))  # which is cheaper than `partial`

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        return super().__reduce_ex__(2)  # earlier protocols would skip `__new__`

    def __getstate__(self) -> State:
        return self.get_state()

    def __setstate__(self, state: State) -> None:
        self.__dict__ = self.from_state(state).__dict__


def _build_model[M: Model](checkpoint: tuple[type[M], State]) -> M:
    cls, attributes = checkpoint
    model = cls.__new__(cls)
    names = filter(attributes.get, cls._mutable_attributes)
    model.__dict__ = attributes | {name: attributes[name]() for name in names}
    return model


def transactional[M: Model, **P, R](
    method: Callable[Concatenate[M, P], R],
) -> Callable[Concatenate[M, P], R]:
    """Make a method atomic: if it raises or is interrupted, the model is rolled back.

    Transactions on one model are serialized across threads, and may nest within a thread.
    """

    @functools.wraps(method)
    def run_transaction(model: M, /, *args: P.args, **kwargs: P.kwargs) -> R:
        guard = model._guard
        acquired: list[bool] = []
        try:
            # Under `with`, an interrupt just after `__enter__` would leave the lock held.
            acquired.extend(map(guard.lock.acquire, (True,)))
            checkpoint, outer_checkpoint = model.create_checkpoint(), guard.checkpoint
            guard.version += 1
            try:
                guard.checkpoint = outer_checkpoint or checkpoint
                result = method(model, *args, **kwargs)
                guard.checkpoint = outer_checkpoint
                return result
            except BaseException:
                model.__dict__, guard.checkpoint = checkpoint().__dict__, outer_checkpoint
                raise
        finally:
            if acquired:
                guard.lock.release()

    return run_transaction


def consistent_read[M: Model, **P, R](
    method: Callable[Concatenate[M, P], R],
) -> Callable[Concatenate[M, P], R]:
    """Keep a short, read-only method from seeing another thread's open transaction.

    The method then runs on a copy of the model from before that transaction, and does not wait.
    """

    @functools.wraps(method)
    def run_read(model: M, /, *args: P.args, **kwargs: P.kwargs) -> R:
        guard = model._guard
        while True:
            acquired: list[bool] = []
            try:
                acquired.extend(map(guard.lock.acquire, (False,)))
                if acquired[0]:
                    return method(model, *args, **kwargs)
            finally:
                if acquired and acquired[0]:
                    guard.lock.release()
            if checkpoint := guard.checkpoint:
                return method(checkpoint(), *args, **kwargs)  # type: ignore[arg-type]
            time.sleep(LOCK_POLL_SECONDS)

    return run_read


def derived[M: Model, R](method: Callable[[M], R]) -> Callable[[M], R]:
    """Cache a value that is computed from the model's state, until the next transaction.

    Inside a transaction the value is recomputed on every call. It is a `consistent_read`, so a
    prediction that takes all it needs from one derived value is safe during training.
    """
    key = method.__qualname__

    @consistent_read
    @functools.wraps(method)
    def get_cached(model: M) -> R:
        guard = model._guard
        if guard.checkpoint:
            return method(model)
        if key not in guard.cache or guard.cache[key][0] != guard.version:
            guard.cache[key] = guard.version, method(model)
        return guard.cache[key][1]

    return get_cached
