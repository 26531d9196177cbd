"""The levels of a category, as JSON. One that JSON lacks is its type's name and its parts."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib.util import find_spec
from operator import attrgetter
from typing import Any
from uuid import UUID

import numpy as np

from .._runtime.extras import import_extra
from .labels import from_json, to_json

# What makes a level from its parts, by its type. pandas' types are made by their names.
MAKERS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: kind.fromisoformat for kind in (date, datetime, time)},
    **{kind.__name__: kind for kind in (timedelta, Decimal, UUID, np.datetime64)},
    "bytes": bytes.fromhex,
}
IN_PANDAS = "Timestamp", "Timedelta", "Period", "Interval"
# A level's parts, unless its text is all.
PARTS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "timedelta": attrgetter("days", "seconds", "microseconds"),
    "Interval": attrgetter("left", "right", "closed"),
    "Period": lambda period: (str(period.start_time), period.freqstr),
    "bytes": lambda level: (level.hex(),),
}


def level_to_json(level: Any) -> Any:
    """Raises a TypeError for a level of any other type."""
    if isinstance(level, tuple):
        return list(map(level_to_json, level))
    if (name := type(level).__name__) not in (*MAKERS, *IN_PANDAS):
        return to_json(level)
    parts = PARTS[name](level) if name in PARTS else (str(level),)
    return {"type": name, "parts": level_to_json(parts), "text": str(level)}


def level_from_json(saved: Any) -> Any:
    """Without pandas, its types stay text, by which a query finds them too."""
    if isinstance(saved, list):
        return tuple(map(level_from_json, saved))
    if not isinstance(saved, dict) or "type" not in saved:
        return from_json(saved)
    if (name := saved["type"]) not in IN_PANDAS:
        return MAKERS[name](*level_from_json(saved["parts"]))
    if not find_spec("pandas"):
        return saved["text"]
    return getattr(import_extra("pandas", "pandas"), name)(*level_from_json(saved["parts"]))
