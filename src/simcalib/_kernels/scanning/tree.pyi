from collections.abc import Callable

from .. import Ids
from .panels import Panels

class Tree:
    order: Ids
    def count_visits(self, search: Callable[[], object]) -> int: ...

def with_tree(panels: Panels, order: Ids) -> Panels: ...
