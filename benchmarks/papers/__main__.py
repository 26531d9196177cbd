import argparse
import os
from pathlib import Path

from . import calibration_reports, completion_reports
from .cells import run
from .scales import SCALES

# Each finished cell is kept here, so that a stopped run resumes.
KEPT = Path(".papers")
REPORTS = {
    "eigenvalues": calibration_reports.Eigenvalues,
    "errors": calibration_reports.Errors,
    "tolerances": calibration_reports.Tolerances,
    "manifolds": completion_reports.Manifolds,
    "classification": completion_reports.Classification,
    "times": calibration_reports.Times,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.papers",
        description="Writes both papers' tables and figures from the data in SIMCALIB_DATA.",
    )
    parser.add_argument("--only", nargs="+", choices=REPORTS, default=list(REPORTS))
    parser.add_argument(
        "--scale",
        choices=SCALES,
        default="standard",
        help="quick: tiny problems; standard: the papers' sizes, but for the slowest cells; "
        "full: the papers' sizes and five runs throughout",
    )
    parser.add_argument("--out", type=Path, help="for the tables; by default .papers/SCALE")
    parser.add_argument("--jobs", type=int, default=-1, help="processes for the untimed cells")
    options = parser.parse_args(arguments)
    if not os.environ.get("SIMCALIB_DATA"):
        parser.error("set SIMCALIB_DATA to the folder of data sets that docs/results.md lists")

    out = options.out or KEPT / options.scale
    for folder in out, KEPT:
        folder.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        report = REPORTS[name](SCALES[options.scale])
        jobs = 1 if name == "times" else options.jobs
        text = report.write(run(name, report.cells, KEPT / name, jobs), out)
        (out / f"{name}.md").write_text(text)
    print(f"The tables and figures are in {out}")


if __name__ == "__main__":
    main()
