"""R's mice with its defaults, from Debian's r-cran-mice and r-cran-nnet."""

import io
import shutil
import subprocess

import pandas as pd
from asv_runner.benchmarks.mark import SkipNotImplemented

START = """
suppressMessages(library(mice))
set.seed(1)
rows <- read.csv(file("stdin"), stringsAsFactors = TRUE, na.strings = "")
impute <- function(table) mice(table[-1], m = {m}, printFlag = FALSE)
"""
TIMED = 'cat(median(replicate(5, system.time(impute(rows))[["elapsed"]])))'
IMPUTED = """
tables <- lapply(split(rows, rows[1]), function(table) complete(impute(table), "long"))
write.csv(do.call(rbind, tables), row.names = FALSE)
"""


def _run(script: str, tables: list[pd.DataFrame], m: int) -> str:
    """The script gets the tables one below the other, after a column of their numbers."""
    if not shutil.which("Rscript"):
        raise SkipNotImplemented("r-cran-mice is not installed")
    text = pd.concat(tables, keys=range(len(tables))).droplevel(1).to_csv()
    command = ["Rscript", "-e", START.format(m=m) + script]
    return subprocess.check_output(command, input=text, text=True)


def seconds_of_mice(table: pd.DataFrame, m: int) -> float:
    """The median of five calls, without starting R or reading the table."""
    return float(_run(TIMED, [table], m))


def imputed_by_mice(tables: list[pd.DataFrame], m: int) -> list[list[pd.DataFrame]]:
    """m imputations of each of the tables, which are equally long."""
    rows, n = pd.read_csv(io.StringIO(_run(IMPUTED, tables, m))), len(tables[0])
    found = [rows[start : start + n] for start in range(0, len(rows), n)]
    return [found[start : start + m] for start in range(0, len(found), m)]
