"""A metric turns a user's row into a stored row, and a product into a score."""

from dataclasses import dataclass

from .._inputs.table import Table
from .._kernels import Floats, Reports
from .._kernels.metric import MetricKernel
from .._kernels.reports import count_status


@dataclass(frozen=True)
class Metric:
    name: str
    kernel: MetricKernel
    masked_source: int  # what scores a query over its observed features alone

    def encode(self, table: Table, rows: slice) -> tuple[Floats, Reports]:
        """These rows as they are stored, with NaN for their gaps, and a report on each."""
        block = table.block(rows)
        reports = self.kernel.encode(block)
        if count_status(reports, "infinite"):
            table.reject_infinity()
        return block, reports
