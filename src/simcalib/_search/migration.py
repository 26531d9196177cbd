"""Brings what an earlier release saved to the present format. docs/format.md lists the formats.

Each step takes the state of one version, which is its header and its arrays, to that of the next.
No other code knows of older files.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._estimators.scale_free import ScaleFree, sampled_floors
from .._inputs.fields import DATE, DAY, NUMBER, SECOND, TIME_TYPES
from .._metrics.cosine import COSINE
from .._model.em.prior import LEAST_NOISE
from .._model.gaussian.covariance import restore_covariance
from .._model.gaussian.distribution import DEGREES_OF_FREEDOM
from .._stores.dense import DenseStore
from .._stores.partitioned import MOST_GROWTH
from .rows import schema_of, stored_codes
from .snapshot import Snapshot

State = dict[str, Any]


def migrate(state: State, version: int, is_mapped: bool) -> State:
    """The state that `save` would now write for the same index."""
    if version < 2:
        state = _from_1(state, is_mapped)
    if version < 3:
        state = _from_2(state)
    return _from_3(state | {"fields": _fields_from_3(state)}) if version < 4 else state


def with_what_rows_tell(snapshot: Snapshot, version: int) -> Snapshot:
    """What a file before version 4 lacks, and only its restored rows can give."""
    if version >= 4:
        return snapshot
    if isinstance(learner := snapshot.learner, ScaleFree):
        return replace(snapshot, learner=replace(learner, floors=sampled_floors(snapshot.store)))
    return _with_codes(snapshot)


def _with_codes(snapshot: Snapshot) -> Snapshot:
    """An index of records had only their coordinates, from which its codes are taken here. A time
    that is within rounding of a whole day, second or microsecond is taken to be that."""
    store, metric, coding = snapshot.store, snapshot.metric, snapshot.coding
    if not metric.has_records or not isinstance(store, DenseStore):
        return snapshot
    codes = store.notes["codes"] = stored_codes(snapshot, store.live(), False)
    centres = coding.numbers(metric.restore_units(np.zeros((1, coding.width))))[0]
    for field, own, centre in zip(schema_of(snapshot).fields, codes.T, centres, strict=True):
        if field.kind in TIME_TYPES:
            errors = 4 * np.finfo(store.dtype).eps * np.abs(own - centre) + 0.5
            for step in 1, SECOND, DAY:
                near = np.rint(own / step) * step
                np.copyto(own, near, where=np.abs(near - own) <= errors)
        own[:] = replace(field, step=1).rounded(own)
    return snapshot


def _fields_from_3(state: State) -> list[State] | None:
    """A step of 1 marked integers, and the name of a date's type showed whether it had hours."""
    fields = []
    for own in state.get("fields") or ():
        is_day = own["kind"] == DATE and own["step"] == DAY and "time" not in str(own["dtype"])
        form = "integer" if own["kind"] == NUMBER and own["step"] else "day" if is_day else ""
        step = 0 if own["kind"] == NUMBER else own["step"]
        zone = "UTC" if own["has_zone"] else None
        fields.append(own | {"form": form, "step": step, "zone": zone})
    return fields or None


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
    """It had no prior, so its ridge stays. It did not name the kinds of its model, and its
    probes were the same for every k."""
    if "candidates.partitions.probes" in state:
        state = state | {"candidates.partitions.growth": np.array([MOST_GROWTH])}
    if not state.get("weights"):
        return state
    n, d = state["shape"]
    kind = "dense" if "gram" in state else "loadings" if "loadings" in state else "sketch"
    new = {"covariance": kind, "n_fitted": n, "model": "scale-free", "prior_strength": None}
    weights = state["weights"] | {"degrees_of_freedom": None}
    if not state["chooses_variance_weight"]:  # which was then the default
        new["given_weights"] = {"variance_weight": 0.0} | state["given_weights"]
    if "frame" not in state:
        return state | new | {"weights": weights, "floors": np.zeros(d)}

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
        # Only its ridge made it regular, and learning from added rows leaves the ridge out.
        new["gram"] = state["gram"] + LEAST_NOISE * np.eye(d)
    elif kind == "sketch":
        factors, rest = restore_covariance(state | new, 1, d).split()
        noise = rest.clip(np.finfo(float).tiny)
        new |= {"covariance": "loadings", "loadings": factors, "noise": noise}
    implied = {"neighbor_ridge": 0.0, "variance_weight": 0.0}
    return state | new | {"weights": implied | weights}
