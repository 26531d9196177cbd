"""Values that are computed when they are first read."""

import os
import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """As `functools.cached_property`, which in Python 3.11 holds one lock for all instances: other
    readers would wait for it, and a forked child for good. Here two threads may both compute."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


class Deferred(Generic[Value]):
    """Computed once, however many threads ask. It pickles before and after that."""

    def __init__(self, compute: Callable[[], Value] | None, values: tuple[Value, ...] = ()) -> None:
        self._state = compute, values
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> Value:
        # A forked child gets a lock of its own, as its copy of the parent's may be held for good.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if compute := self._state[0]:
                self._state = None, (compute(),)
            return self._state[1][0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, self._state


class Caching:
    """For a dataclass with `lazy` attributes, which a pickle leaves out."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
