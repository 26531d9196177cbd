"""Noisy similarities to known items, some lost, made consistent with the items' own kernel."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

import simcalib

rng = np.random.default_rng(0)
items, queries = rng.random((200, 3)), rng.random((20, 3))
truth = rbf_kernel(queries, items)
measured = rng.normal(truth, 0.1)
measured[:, :40] = np.nan

calibrated = simcalib.Calibrator(rbf_kernel(items)).calibrate(measured)
before, after = (np.nanstd(estimate - truth) for estimate in (measured, calibrated))
print(f"error: {before:.3f} before, {after:.3f} after, with the lost ones filled")
