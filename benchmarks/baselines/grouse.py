"""GROUSE (Balzano, Nowak and Recht, 2010): tracks a subspace through rows with gaps."""

import numpy as np

# The step has halved after this many rows for each dimension of the subspace.
HALVING_ROWS = 30


def grouse(table: np.ndarray, rank: int = 10, n_passes: int = 4, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    observed = ~np.isnan(table)
    basis = np.linalg.qr(rng.normal(size=(table.shape[1], rank)))[0]

    def weights_of(row: int) -> np.ndarray:
        known = basis[observed[row]]
        return np.linalg.lstsq(known.T @ known, table[row, observed[row]] @ known)[0]

    order = np.concatenate([rng.permutation(len(table)) for _ in range(n_passes)])
    for step, row in enumerate(order):
        weights = weights_of(row)
        fit = basis @ weights
        residual = np.nan_to_num(table[row] - fit)
        fit_norm, residual_norm = np.linalg.norm(fit), np.linalg.norm(residual)
        if fit_norm and residual_norm:
            # The whole angle would fit this row exactly.
            angle = np.arctan2(residual_norm, fit_norm) / (1 + step / (HALVING_ROWS * rank))
            turn = (np.cos(angle) - 1) * fit / fit_norm + np.sin(angle) * residual / residual_norm
            basis += np.outer(turn, weights / fit_norm)
    return np.where(observed, table, [basis @ weights_of(row) for row in range(len(table))])
