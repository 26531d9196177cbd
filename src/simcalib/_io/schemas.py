"""A schema in a file's header: its `columns`, and its `fields`."""

from importlib.util import find_spec
from typing import Any

from .._inputs.column import ColumnType, zone_named
from .._inputs.fields import KINDS, ORDERED, Field
from .._inputs.frames import DICTS
from .._inputs.schema import Schema
from .container import require
from .labels import from_json, to_json
from .levels import level_from_json, level_to_json


def schema_state(schema: Schema | None, is_typed: bool) -> dict[str, Any]:
    """Unless it `is_typed`, every field is restored as a plain number."""
    fields = list(map(_field_state, schema.fields)) if schema and is_typed else None
    return {"columns": schema and to_json(schema.all_labels), "fields": fields}


def restore_schema(header: dict[str, Any]) -> Schema | None:
    """The schema whose state that header has."""
    if (labels := from_json(header["columns"])) is None:
        return None
    fields = list(map(Field, labels))
    for j, state in enumerate(header["fields"] or ()):
        kind, levels, dtype = state["kind"], level_from_json(state["levels"]), state["dtype"]
        require(kind in KINDS and isinstance(dtype, str | None), "fields")
        order, zone = levels if kind == ORDERED else (), zone_named(state["zone"])
        own = ColumnType("pandas", dtype, dtype == "category", order, zone)
        fields[j] = Field(labels[j], kind, levels, own, str(state["form"]), float(state["step"]))
    return Schema(tuple(fields), "pandas" if find_spec("pandas") else DICTS)


def _field_state(field: Field) -> dict[str, Any]:
    """Of a column's type, it has only the name that pandas gives it."""
    own = field.type
    try:
        levels = level_to_json(field.levels)
    except TypeError:
        raise TypeError(
            f"column {field.label!r} has levels that a file cannot hold, like {field.levels[0]!r}; "
            "convert them to text, numbers or dates, or use pickle"
        ) from None
    dtype = "category" if own.is_coded else str(own.dtype) if own.library == "pandas" else None
    state = {"kind": field.kind, "levels": levels, "dtype": dtype, "form": field.form}
    return state | {"step": field.step, "zone": own.zone and str(own.zone)}
