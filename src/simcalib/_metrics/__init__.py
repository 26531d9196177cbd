"""The metrics, by name."""

from .base import Metric
from .cosine import COSINE

METRICS: dict[str, Metric] = {metric.name: metric for metric in (COSINE,)}
