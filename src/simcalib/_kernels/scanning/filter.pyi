from .. import Array, Ids

class RowFilter:
    hidden: Array | None
    starts: Ids | None
    excluded: Ids | None
    def __init__(
        self, hidden: Array | None = None, starts: Ids | None = None, excluded: Ids | None = None
    ) -> None: ...
    def of_queries(self, queries: slice) -> RowFilter: ...
    def of_rows(self, first: int, count: int) -> RowFilter: ...
