"""KFMC (Fan and Udell, 2019): phi(X) ~ Z phi(D), for a small dictionary D.

It minimises |phi(X) - Z phi(D)|^2 + beta |Z|^2. Z has a closed form, K(X, D) (K(D) + beta I)^-1,
and Adam moves D and the gaps while beta falls.
"""

from math import comb

import numpy as np

from .._kernels import Floats
from .._runtime.blocks import SAMPLE_ROWS
from .._runtime.progress import CountStep
from .adam import Adam
from .dictionary import N_ATOMS, RIDGE, STEP_SIZES
from .mercer import Mercer

DEFAULT_STEPS = 200
RIDGES = 1e-2, RIDGE
# beta has reached its last value after this share of the steps.
FALLING_SHARE = 0.7


def loss_and_gradients(
    x: Floats, atoms: Floats, mercer: Mercer, ridge: float
) -> tuple[float, Floats, Floats]:
    """The loss at the best Z, and its gradients in X and in D."""
    cross, cross_slopes = mercer.matrix(x, atoms)
    own, own_slopes = mercer.matrix(atoms, atoms)
    diagonal, diagonal_slopes = mercer.diagonal(x)
    z = cross @ np.linalg.inv(own + ridge * np.eye(len(atoms)))
    weights = -2 * z * cross_slopes
    return (
        float(diagonal.sum() - np.sum(z * cross)),
        diagonal_slopes[:, None] * x + mercer.pull(weights, x, atoms),
        mercer.pull(weights.T, atoms, x) + mercer.pull(2 * (z.T @ z) * own_slopes, atoms, atoms),
    )


def learn_atoms(
    table: Floats, mercer: Mercer, n_steps: int, rng: np.random.Generator, count_step: CountStep
) -> tuple[Floats, Floats]:
    """D, and the loss at each step."""
    sample = table[rng.permutation(len(table))[:SAMPLE_ROWS]]
    gaps = np.isnan(sample)
    x = np.nan_to_num(sample)
    # As many atoms as the rows, or as phi's dimensions, would fit anything.
    dimensions = comb(x.shape[1] + mercer.degree, mercer.degree) if mercer.degree else len(x)
    atoms = x[: min(N_ATOMS, (min(len(x), dimensions) + 1) // 2)].copy()
    atoms += 0.01 * rng.standard_normal(atoms.shape)  # equal atoms would never part
    ridges = np.geomspace(*RIDGES, int(FALLING_SHARE * n_steps) + 1)
    for_atoms, for_gaps = Adam(), Adam()
    history = []
    for step, size in enumerate(np.geomspace(STEP_SIZES[0], STEP_SIZES[-1], n_steps)):
        ridge = ridges[min(step, len(ridges) - 1)] + mercer.rounding(atoms)
        loss, in_x, in_atoms = loss_and_gradients(x, atoms, mercer, ridge)
        history.append(loss)
        atoms += size * for_atoms.direction(in_atoms)
        if gaps.any():
            x[gaps] += size * for_gaps.direction(in_x[gaps])
        count_step()
    return atoms, np.array(history)
