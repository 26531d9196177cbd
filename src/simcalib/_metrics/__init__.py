"""The metrics, by name."""

from .base import Metric
from .correlation import Correlation
from .cosine import Cosine
from .euclidean import Euclidean
from .inner_product import InnerProduct
from .mixed import Mixed

METRICS: dict[str, type[Metric]] = {
    kind.name: kind for kind in (Cosine, Correlation, InnerProduct, Euclidean, Mixed)
}
