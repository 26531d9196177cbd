"""Seeded candidates and gappy queries, in the regimes that strain the solvers."""

import numpy as np
import scipy.sparse

import simcalib
from simcalib._estimators import ESTIMATORS
from simcalib._evaluate.judge import split
from simcalib._evaluate.scenarios import read_scenarios
from simcalib._inputs.table import read_table
from simcalib._metrics import METRICS as ALL_METRICS

from . import oracles

# Those of numbers. tests/records has the other.
METRICS = [name for name, kind in ALL_METRICS.items() if not kind.has_records]

# Each estimator, with each metric that it takes.
PAIRINGS = [
    (name, metric)
    for name, kind in ESTIMATORS.items()
    for metric in (["cosine"] if kind.needs_raw_cosine else METRICS)
]


def hide(rows, share, rng):
    """Hide about that share of the entries. Each row keeps one and, if it can, loses one."""
    draws = rng.random(rows.shape)
    hidden = (draws < share) | (draws == draws.min(axis=1, keepdims=True))
    hidden &= draws < draws.max(axis=1, keepdims=True)
    return np.where(hidden, np.nan, rows)


def with_spectrum(rng, n, d, singular_values):
    basis = np.linalg.qr(rng.normal(size=(d, len(singular_values))))[0]
    return rng.normal(size=(n, len(singular_values))) * singular_values @ basis.T


# Each makes the rows; the last QUERIES of them become the queries.
QUERIES = 20
REGIMES = {
    "tall": lambda rng: rng.normal(size=(150, 12)),
    "tall positive": lambda rng: rng.random((150, 37)),
    "wide": lambda rng: rng.normal(size=(45, 150)),
    "square": lambda rng: rng.random((30 + QUERIES, 30)),
    "rank deficient": lambda rng: with_spectrum(rng, 120, 30, np.ones(4)),
    "rank deficient wide": lambda rng: with_spectrum(rng, 50, 70, np.ones(6)),
    "badly conditioned": lambda rng: with_spectrum(rng, 200, 25, np.logspace(0, -10, 25)),
    "badly conditioned wide": lambda rng: with_spectrum(rng, 60, 90, np.logspace(0, -10, 30)),
    "crowded": lambda rng: 1 + 1e-3 * rng.normal(size=(200, 20)),
    "unequal columns": lambda rng: rng.normal(size=(100, 16)) * np.logspace(0, -6, 16),
    "mostly zero": lambda rng: (rng.random((150, 60)) + 0.1) * (rng.random((150, 60)) < 0.4),
}


def regime(name, seed=0, missing=0.4):
    """The candidates, the gappy queries and the complete ones."""
    rng = np.random.default_rng(seed)
    rows = REGIMES[name](rng)
    return rows[:-QUERIES], hide(rows[-QUERIES:], missing, rng), rows[-QUERIES:]


def random_problem(seed):
    """The same, of a random shape, rank, offset and share missing."""
    rng = np.random.default_rng(seed)
    n, d, m = rng.integers(1, 70), rng.integers(2, 40), rng.integers(1, 20)
    rank = rng.integers(1, d + 1)
    rows = with_spectrum(rng, n + m, d, rng.random(rank) + 0.01) + rng.choice([0, 0.3, 3])
    return rows[:n], hide(rows[n:], rng.uniform(0.05, 0.95), rng), rows[n:]


def table(rng, n=260, d=10):
    """Three clusters near planes, in columns of different origins and units."""
    planes = rng.normal(size=(3, 3, d))[rng.integers(3, size=n)]
    weights = np.c_[rng.normal(size=(n, 2)), np.full(n, 2)]
    rows = np.einsum("ik,ikj->ij", weights, planes) + 0.1 * rng.normal(size=(n, d))
    return rows * rng.uniform(1, 3, d) + rng.uniform(-5, 20, d)


def scores_of(index, queries, **options):
    """Those that `search` ranks."""
    return (index.distance if index.metric == "euclidean" else index.similarity)(queries, **options)


def learned_by(index, queries, candidates, sample=slice(None)):
    """The oracle's embedding, with the weights and the prior that a scale-free index chose."""
    model, weights = index._snapshot.estimator.model, dict(index.weights)
    del weights["degrees_of_freedom"], weights["variance_weight"]
    fitted = {"prior": model.prior, "weighting": model.moment.weighting}
    return oracles.learned(queries, candidates, sample=sample, **weights, **fitted)


def trial_of(data, missing, k):
    """The candidates, the queries and the first masks that `evaluate` draws."""
    rng = np.random.default_rng(0)
    rows = split(read_table(data, "data"), 200, k, False, rng)
    rng.integers(2**31)
    first = read_scenarios(missing, np.ones(data.shape[1], bool), None)[0]
    return rows.candidates, rows.queries, first.draw(len(rows.queries), rng)


def curve(rng, n=80):
    """Points on a closed curve that spans all of its eight dimensions."""
    angles = rng.uniform(0, 2 * np.pi, (n, 1)) * np.arange(1, 5)
    return np.hstack([np.sin(angles), np.cos(angles)])


# The regime, whether it is sparse, and the options: each way in which an index holds its state.
INDEX_KINDS = {
    "masked": ("tall", False, {"estimator": "masked"}),
    "projection": ("tall", False, {"estimator": "projection"}),
    "float32": ("tall", False, {"estimator": "projection", "dtype": "f4"}),
    "wide": ("wide", False, {"estimator": "projection"}),
    "sampled": ("tall", False, {"sample": 40, "solver": "bisection"}),
    "cg": ("tall", False, {"solver": "cg"}),
    "gaussian": ("tall", False, {"estimator": "gaussian"}),
    "local": ("tall", False, {"estimator": "local"}),
    "local sampled": ("tall", False, {"estimator": "local", "sample": 50}),
    "sparse": ("mostly zero", True, {}),
    "sparse wide": ("wide", True, {}),
    "sparse cg sampled": ("mostly zero", True, {"solver": "cg", "sample": 50}),
}


def index_of_kind(kind, rows=slice(None), **more):
    """An index of those rows, all the candidates, and gappy queries."""
    name, is_sparse, options = INDEX_KINDS[kind]
    candidates, queries, _ = regime(name)
    candidates = scipy.sparse.csr_array(candidates) if is_sparse else candidates
    return simcalib.Index(candidates[rows], **options, **more), candidates, queries
