from collections.abc import Iterable

from .. import Array, Ids
from .store import StoreKernel

class Joined(StoreKernel):
    def __init__(
        self, parts: Iterable[StoreKernel], hidden: Array | None, ranks: Ids | None
    ) -> None: ...
