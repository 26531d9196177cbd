from .eigen_solver import EigenSolver
from .estimator import EstimatorKernel
from .store import StoreKernel

class FusedProjection(EstimatorKernel):
    def __init__(self, store: StoreKernel, solver: EigenSolver) -> None: ...
