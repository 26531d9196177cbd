from . import Reports

STATUS_NAMES: tuple[str, ...]
STATUS_CODES: dict[str, int]

def blank_reports(count: int) -> Reports: ...
def count_status(reports: Reports, name: str) -> int: ...
