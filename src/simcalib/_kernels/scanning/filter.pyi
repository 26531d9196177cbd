from .. import Array, Floats, Ids

PROBED_K: int

class RowFilter:
    hidden: Array | None
    starts: Ids | None
    excluded: Ids | None
    probes: int
    arranged: Array | None
    def __init__(
        self,
        hidden: Array | None = None,
        starts: Ids | None = None,
        excluded: Ids | None = None,
        terms: Floats | None = None,
        keys: Array | None = None,
        probes: int = 0,
        arranged: Array | None = None,
        hidden_share: float = 0,
        probe_growth: float = 0,
    ) -> None: ...
    def changed(self, **parts: Array | float | None) -> RowFilter: ...
    def of_queries(self, queries: slice) -> RowFilter: ...
    def of_rows(self, first: int, count: int) -> RowFilter: ...
