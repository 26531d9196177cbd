import numpy as np
from numpy.typing import NDArray

STATUS_NAMES: tuple[str, ...]
STATUS_CODES: dict[str, int]

def blank_reports(count: int) -> NDArray[np.void]: ...
def count_status(reports: NDArray[np.void], name: str) -> int: ...
