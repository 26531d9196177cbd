from .. import Floats

class MercerSpectrum:
    def __init__(self, n: int, d: int, gamma: float, degree: int) -> None: ...
    def power_sum(
        self,
        table: Floats,
        gradient: Floats,
        p: float,
        shift: float,
        n_free: int,
        weight_offset: float,
    ) -> float: ...
    def log_det(self, table: Floats, gradient: Floats, shift: float) -> float: ...
