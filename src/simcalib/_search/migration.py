"""Brings what an earlier release saved to the present format. docs/format.md lists the formats.

Each step takes the state of one version, which is its header and its arrays, to that of the next.
No other code knows of older files.
"""

from typing import Any

import numpy as np

from .._metrics.cosine import COSINE
from .._model.gaussian.covariance import restore_covariance
from .._model.gaussian.distribution import DEGREES_OF_FREEDOM

State = dict[str, Any]


def migrate(state: State, version: int, is_mapped: bool) -> State:
    """The state that `save` would now write for the same index."""
    if version < 2:
        state = _from_1(state, is_mapped)
    if version < 3:
        state = _from_2(state)
    return _from_3(state) if version < 4 else state


def _from_1(state: State, is_mapped: bool) -> State:
    """It had only scale-free indexes of row numbers. Making their 8-bit copy would read all of a
    mapped file."""
    store = "sparse" if "candidates" not in state else "dense" if is_mapped else "narrow"
    implied = {"metric": "cosine", **COSINE.state(), "store": store, "given_weights": {}}
    implied |= {"is_vacant": False, "next_id": state["shape"][0]}
    return implied | {"most_neighbors": 31, "minor_variance": 0.0} | state


def _from_2(state: State) -> State:
    """It had no variance weight, shortlist or transforms, and its columns no fences or floors."""
    implied: State = dict.fromkeys(("given_shortlist", "given_rank", "given_transforms"))
    implied |= {"chooses_variance_weight": False, "shortlist": 0}
    if "frame" in state:
        inf, mean = np.inf, state["frame"][4]
        limits = [-inf, inf, -inf, inf, -inf, 0, 0, state["shape"][0], 0, 0]
        implied["limits"] = np.vstack([mean, np.outer(limits, np.ones(len(mean)))])
    return implied | state


def _from_3(state: State) -> State:
    """It had no prior, so its ridge stays. It did not name the kinds of its model."""
    if not state.get("weights"):
        return state
    n, d = state["shape"]
    kind = "dense" if "gram" in state else "loadings" if "loadings" in state else "sketch"
    new = {"covariance": kind, "n_fitted": n, "model": "scale-free", "prior_strength": None}
    weights = state["weights"] | {"degrees_of_freedom": None}
    if not state["chooses_variance_weight"]:  # which was then the default
        new["given_weights"] = {"variance_weight": 0.0} | state["given_weights"]
    if "frame" not in state:
        return state | new | {"weights": weights}

    frame, limits, table = state["frame"], state["limits"], state["calibration"]
    new["scale"] = np.vstack([frame[:4], limits[[0, 1, 2, 5]], np.zeros(d), limits[8:]])
    new |= {"mean": frame[4], "residuals": np.ones(d)}
    if "fitted.keys" in state:
        new["spreads"] = np.ones(len(state["loadings"]))
    new |= {"model": "table" if kind == "dense" else "wide"}
    # It had a factor for each of a few shares missing, in the second column.
    new["variance_factor"] = float(np.exp(np.log(table[:, 1].clip(1e-100)).mean()))
    if kind == "dense":
        weights["degrees_of_freedom"] = DEGREES_OF_FREEDOM
    elif kind == "sketch":
        factors, rest = restore_covariance(state | new, 1, d).split()
        noise = rest.clip(np.finfo(float).tiny)
        new |= {"covariance": "loadings", "loadings": factors, "noise": noise}
    implied = {"neighbor_ridge": 0.0, "variance_weight": 0.0}
    return state | new | {"weights": implied | weights}
