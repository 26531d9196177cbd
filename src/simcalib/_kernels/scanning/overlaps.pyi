from .. import Floats, Ids

def moments_of_pairs(
    vectors: Floats, pairs: Ids, order: Ids | None, n_threads: int
) -> tuple[Floats, Floats]: ...
