"""The optional packages, which only the features that need them import."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this feature needs {module}; install it with: pip install 'simcalib[{extra}]'",
            name=error.name,
        ) from error


def narwhals() -> ModuleType:
    """It is imported with the first frame, as that takes longer than most calls."""
    return import_module("narwhals.stable.v2")
