"""The optional packages, which only the features that need them import."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this feature needs {module}; install it with: pip install 'simcalib[{extra}]'",
            name=error.name,
        ) from error


def is_installed(package: str) -> bool:
    return find_spec(package) is not None
