from . import Array, Ids

def last_slots(
    runs: tuple[tuple[Ids, Ids], ...],
    codes: Ids,
    encoded: list[bytes] | None = None,
    text: Array | None = None,
    starts: Ids | None = None,
) -> Ids: ...
