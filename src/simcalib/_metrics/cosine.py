"""The cosine: the product of rows at unit length."""

from .._kernels.cosine import CosineKernel
from .._kernels.store import MASKED_COSINES
from .base import Metric

COSINE = Metric("cosine", CosineKernel(), MASKED_COSINES)
