"""Neighbours and similarities of rows with missing values.

Rows are samples, and NaN means missing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# These two cannot be loaded once the main thread has ended.
from ._runtime import interrupts as _interrupts  # noqa: F401
from ._runtime import threads as _threads  # noqa: F401
from ._runtime.diagnostics import ConvergenceWarning, EmptyQueryWarning, UndefinedWarning
from ._version import __version__

# As in SciPy, each name is loaded when it is first used, so a program pays only for what it calls.
_LATER = {
    "Calibrator": "._pairwise.calibrator",
    "Filter": "._search.filters",
    "Imputer": "._completion.imputer",
    "Index": "._search.index",
    "capsule": "._capsule",
    "complete": "._completion.complete",
    "correlation": "._covariance.calls",
    "cosine_similarity": "._pairwise.cosine_similarity",
    "covariance": "._covariance.calls",
    "evaluate": "._evaluate.evaluate",
    "evaluate_fills": "._evaluate.fills",
    "get_include": "._capsule",
    "knn": "._search.knn",
    "masked_cosine": "._pairwise.masked_cosine",
    "multiple_imputation": "._completion.multiple",
    "nearest_correlation": "._repair.nearest_correlation",
    "nearest_covariance": "._repair.nearest_covariance",
    "pool": "._completion.pooling",
    "show_config": "._runtime.config",
}

if TYPE_CHECKING:
    from ._capsule import capsule, get_include
    from ._completion.complete import complete
    from ._completion.imputer import Imputer
    from ._completion.multiple import multiple_imputation
    from ._completion.pooling import pool
    from ._covariance.calls import correlation, covariance
    from ._evaluate.evaluate import evaluate
    from ._evaluate.fills import evaluate_fills
    from ._pairwise.calibrator import Calibrator
    from ._pairwise.cosine_similarity import cosine_similarity
    from ._pairwise.masked_cosine import masked_cosine
    from ._repair.nearest_correlation import nearest_correlation
    from ._repair.nearest_covariance import nearest_covariance
    from ._runtime.config import show_config
    from ._search.filters import Filter
    from ._search.index import Index
    from ._search.knn import knn
else:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(_LATER[name], __name__), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATER})


__all__ = [
    "Calibrator",
    "ConvergenceWarning",
    "EmptyQueryWarning",
    "Filter",
    "Imputer",
    "Index",
    "UndefinedWarning",
    "__version__",
    "capsule",
    "complete",
    "correlation",
    "cosine_similarity",
    "covariance",
    "evaluate",
    "evaluate_fills",
    "get_include",
    "knn",
    "masked_cosine",
    "multiple_imputation",
    "nearest_correlation",
    "nearest_covariance",
    "pool",
    "show_config",
]
