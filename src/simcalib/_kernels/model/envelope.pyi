from .. import Floats, Ids

def solve_envelope(
    blocks: Floats,
    orders: Ids,
    weights: Floats,
    times: Ids,
    columns: Ids,
    vector: Floats,
    noise: Floats | None,
    with_variances: bool,
) -> Floats: ...
