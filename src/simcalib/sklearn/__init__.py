"""Estimators for scikit-learn pipelines. They need the extra: pip install 'simcalib[sklearn]'."""

from .._runtime.extras import import_extra

import_extra("sklearn", "sklearn")

from ._classifier import TransductiveClassifier  # noqa: E402
from ._covariance import GappyCovariance  # noqa: E402
from ._imputer import CompletionImputer  # noqa: E402
from ._neighbors import NearestNeighbors  # noqa: E402
from ._pca import PCA  # noqa: E402
from ._transformer import CalibratedNeighborsTransformer  # noqa: E402
from ._voting import KNeighborsClassifier, KNeighborsRegressor  # noqa: E402

__all__ = [
    "PCA",
    "CalibratedNeighborsTransformer",
    "CompletionImputer",
    "GappyCovariance",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "TransductiveClassifier",
]
