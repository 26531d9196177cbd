from .. import Floats, Ids

def fill_by_blocks(
    matrix: Floats,
    is_precision: bool,
    rows: Floats,
    mean: Floats,
    numbers: Ids,
    sizes: Ids,
    filled: Floats,
    n_threads: int,
    diagonals: Floats | None = None,
) -> tuple[Floats, Floats]: ...
