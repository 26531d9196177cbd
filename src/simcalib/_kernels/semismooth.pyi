from . import Array, Floats

def newton_direction(
    eigenvalues: Floats,
    eigenvectors: Floats,
    rows: Array,
    columns: Array,
    damping: Floats,
    gradient: Floats,
    tol: float,
    max_iter: int,
    rest_is_positive: bool,
    abandoned: bytearray,
) -> Floats: ...
