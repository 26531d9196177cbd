"""An attribute that is computed when it is first read."""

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


class Caching:
    """For a dataclass with `lazy` attributes, which a pickle leaves out."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
