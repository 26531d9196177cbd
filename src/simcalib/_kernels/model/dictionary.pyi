from .. import Floats

def fill_rows(
    given: Floats,
    rows: Floats,
    atoms: Floats,
    inverse: Floats,
    gamma: float,
    degree: int,
    step_sizes: Floats,
    decays: tuple[float, float],
    n_threads: int,
) -> None: ...
