"""Cosine similarity and top-k search for queries with missing features.

Rows are samples, and NaN means missing.
"""

from ._calibrator import Calibrator
from ._complete import complete
from ._config import show_config
from ._cosine_similarity import cosine_similarity
from ._diagnostics import ConvergenceWarning, EmptyQueryWarning
from ._evaluate import evaluate
from ._index import Index
from ._masked_cosine import masked_cosine
from ._nearest_correlation import nearest_correlation
from ._version import __version__

__all__ = [
    "Calibrator",
    "ConvergenceWarning",
    "EmptyQueryWarning",
    "Index",
    "__version__",
    "complete",
    "cosine_similarity",
    "evaluate",
    "masked_cosine",
    "nearest_correlation",
    "show_config",
]
