from .. import Floats, Reports
from ..scanning.panels import Panels

SECULAR_METHODS: dict[str, int]

class EigenSolver:
    eigenvalues: Floats
    basis: Panels
    def __init__(
        self, eigenvalues: Floats, basis: Panels, method: str, tol: float, max_iter: int
    ) -> None: ...
    def solve(
        self, vectors: Floats, reports: Reports, n_threads: int, as_weights: bool = False
    ) -> None: ...
