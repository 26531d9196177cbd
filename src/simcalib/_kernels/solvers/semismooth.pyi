from .. import Array, Floats

def newton_direction(
    eigenvalues: Floats,
    eigenvectors: Floats,
    rows: Array,
    columns: Array,
    damping: float,
    gradient: Floats,
    tol: float,
    max_iter: int,
    abandoned: bytearray,
) -> Floats: ...
