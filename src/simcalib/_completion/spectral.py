"""PMC-W, PMC-S, NLMC and VMC: make the Mercer matrix of the rows nearly low-rank."""

from typing import NamedTuple

import numpy as np

from .._kernels import Floats, Ids
from .._kernels.model.spectral import MercerSpectrum
from .._model.holdout.split import HIDDEN_SHARE, hide_entries
from .._runtime.progress import CountStep
from .adam import Adam
from .mercer import Mercer

POWER = 0.5
SHIFT = 1e-7
DEFAULT_STEPS = 140
# Most steps go to log det(K + shift I), which has the same aim, needs only a Cholesky factor, and
# is smooth while the shift is large. Each pair falls geometrically over its stage.
WARM_SHARE = 6 / 7
WARM_SHIFTS = 3e-2, 1e-6
WARM_STEP_SIZES = 0.2, 0.04
STEP_SIZES = 0.02, 0.0003
LEAST_HELD_OUT = 100
WATCHED_SHARE = 0.6  # of the warm steps
AS_GOOD = 1.03  # as the least error
STILL_FALLING = 0.75  # if it first gets there after this share of the watched steps
# A step costs the cube of the rows, so a longer table is done in blocks of similar rows.
MAX_BLOCK_ROWS = 1500


class Objective(NamedTuple):
    """See MercerSpectrum.power_sum."""

    n_free: int
    weight_offset: float


OBJECTIVES = {
    "pmc-w": Objective(0, 0.1),
    "pmc-s": Objective(5, 0),
    "nlmc": Objective(0, 0),
    "vmc": Objective(0, 0),
}


def complete_block(
    table: Floats,
    mercer: Mercer,
    objective: Objective,
    n_steps: int,
    rng: np.random.Generator,
    count_step: CountStep,
) -> tuple[Floats, Floats]:
    """The filled table, and the objective at each step after the warm start."""
    spectrum = MercerSpectrum(len(table), table.shape[1], *mercer)
    n_warm = int(WARM_SHARE * n_steps)
    x, shift = warm_start(table, spectrum, mercer, n_warm, rng, count_step)
    gaps = np.isnan(table)
    gradient = np.empty_like(x)
    adam = Adam()
    history = []
    n_free = min(objective.n_free, len(x) // 2)
    for size in np.geomspace(*STEP_SIZES, n_steps - n_warm):
        history.append(
            spectrum.power_sum(x, gradient, POWER, shift, n_free, objective.weight_offset)
        )
        x[gaps] += size * adam.direction(gradient[gaps])
        count_step()
    return x, np.array(history)


def warm_start(
    table: Floats,
    spectrum: MercerSpectrum,
    mercer: Mercer,
    n_steps: int,
    rng: np.random.Generator,
    count_step: CountStep,
) -> tuple[Floats, float]:
    """The table so far, and the shift to go on with.

    The shift acts as a noise level, and one below the table's own fits the noise. So the first
    steps also fill some observed entries. If their error stops falling, so does the shift.
    """
    gaps = np.isnan(table)
    held_out = hide_entries(table, rng, HIDDEN_SHARE / 2)
    n_watched = int(WATCHED_SHARE * n_steps) if held_out.sum() >= LEAST_HELD_OUT else 0
    free = gaps | held_out if n_watched else gaps
    x = np.where(free, 0, table)
    gradient = np.empty_like(table)
    adam = Adam()
    shifts = np.geomspace(*WARM_SHIFTS, n_steps)
    errors = []
    floor = SHIFT
    for step, size in enumerate(np.geomspace(*WARM_STEP_SIZES, n_steps)):
        spectrum.log_det(x, gradient, max(shifts[step], floor) + mercer.rounding(x))
        x[free] += size * adam.direction(gradient[free])
        count_step()
        if step < n_watched:
            errors.append(np.mean((x - table)[held_out] ** 2))
        if step + 1 == n_watched:
            first_good = int(np.argmax(np.array(errors) <= AS_GOOD * min(errors)))
            if first_good < STILL_FALLING * n_watched:
                floor = shifts[first_good]
            x = np.where(gaps, x, table)
            free = gaps
            adam = Adam()
    return x, floor


def similar_blocks(table: Floats, rows: Ids) -> list[Ids]:
    """Halve the rows across their direction of most spread, until each part is small enough."""
    if len(rows) <= MAX_BLOCK_ROWS:
        return [rows]
    centred = table[rows] - table[rows].mean(axis=0)
    direction = centred[np.argmax(np.sum(centred * centred, axis=1))]
    for _ in range(10):  # the power method
        direction = centred @ direction @ centred
        direction /= np.abs(direction).max() or 1
    halves = np.array_split(rows[np.argsort(centred @ direction, kind="stable")], 2)
    return [block for half in halves for block in similar_blocks(table, half)]
