"""Fits the model in a table's own units, and chooses its weights on hidden entries."""

from typing import NamedTuple

import numpy as np

from ..._kernels import DType, Floats, Ids, Mask
from ..columns.moments import Moments
from ..columns.scale import Scale, on_grid
from ..columns.transforms import Names, Transforms
from ..em.loop import FINE_TOL, first_estimate, run_em, student_step
from ..holdout.choice import LEAST_GAIN, search_weight, wins
from ..holdout.validation import Validation
from .model import TableModel
from .trials import HeldOut, TrialLoss

# EM sees at most this many rows.
EM_ROWS = 8192
# Its steps, before and after the held-out rows join. It is slower to settle the more is missing,
# and a gappy row costs about d^3, so wide tables get fewer than they could use.
LEAST_STEPS, STEPS_IF_ALL_MISSING, LAST_STEPS = 2, 20, 2
# It has converged if its last step is within this share of the sampling error, times the share
# observed, to which its rate is about proportional.
LAST_TOL = 0.4
EM_BUDGET = 1 << 40
STEPS_PER_RIDGE = 4
# Where gaps depend on other columns, EM is slow to settle. A long, narrow table can afford that.
MOST_CHEAP_STEPS, CHEAP_BUDGET, LONG = 30, 1 << 21, 100
# The searches start here, and stay here if there is nothing to hold out.
START = {"ridge": 0.01, "neighbor_weight": 1.0}
RIDGES, NEIGHBOR_WEIGHTS, NEIGHBOR_RIDGES = (1e-6, 1e2), (1 / 64, 1024), (1e-6, 10)
# With fewer rows the trials are noisy, and a ridge that is too small costs far more than one that
# is too large.
FEW_ROWS = 400
ROOT_10 = 10**0.5
# Transforms are tried on so many rows, for so many steps, and must lower the loss by this.
PILOT_ROWS, PILOT_STEPS, TRANSFORMS_GAIN = 1024, 3, 0.05
# While filling the pool again lowers the loss by a clear gain, it is filled again, so many times.
CLEAR_GAIN, MOST_REFILLS = 0.1, 4
# Where neighbours gain less than this, neither that nor a ridge of their own changes the fills.
WORTH_REFINING = 0.04


class TableRequest(NamedTuple):
    n_pooled: int  # the first rows become the pool
    fixed: dict[str, float]  # the weights that are not searched for
    seed: int
    n_threads: int
    floors: Floats | float = -np.inf
    transforms: Names | None = None  # None to choose them
    units: Floats | float = 1.0  # in which an error counts
    fields: Ids | None = None  # of each column; those of one field are missing together
    totals: Floats | None = None  # as in `Scale`
    least_gain: float | None = None  # in the loss, without which the pool is dropped
    rank: int | str | None = None
    dtype: DType = np.dtype(float)  # to whose precision a wide model works

    @property
    def is_own_field(self) -> Mask | bool:
        return True if self.fields is None else np.bincount(self.fields)[self.fields] == 1


class TableFit(NamedTuple):
    model: TableModel
    validation: Validation[TableModel]
    iterations: int
    converged: bool


def fit_table(rows: Floats, request: TableRequest) -> TableFit:
    """The rows are in random order, and not empty."""
    rng = np.random.default_rng([request.seed, 1])  # apart from the stream that drew the rows
    n_threads, (n, d) = request.n_threads, rows[:EM_ROWS].shape
    transforms = Transforms.none(d)
    if request.transforms is None:
        transforms = _chosen_transforms(rows[:PILOT_ROWS], request, rng)
    elif any(request.transforms):
        transforms = Transforms.of(rows, request.transforms)
    transforms = transforms.reaching(rows)
    scale = scale_of(rows, transforms, request.floors)
    scale = scale.with_categories(request.fields, request.totals)
    standard = on_grid(scale.standardize(transforms.apply(rows)))
    held_out = HeldOut.of(rows, standard, n, request.fields, rng, n_threads)
    as_given = scale_of(rows[:EM_ROWS], Transforms.none(d)) if transforms else scale
    loss = TrialLoss(held_out.trials, as_given, request.units)

    sample = standard[:n]
    blind, iterations = _fit_blind(sample, scale, transforms, held_out, loss, request, rng)
    tol = LAST_TOL * np.mean(sample == sample) / np.sqrt(n)
    first = blind.models[0]
    start, step = first.distribution, student_step(sample, rng, n_threads)
    if held_out.n_folds > 1:
        # In a short table, two steps would not undo what one fold's absence has done.
        start = first_estimate(sample, rng).with_ridge(max(first.ridge, _least_ridge(n, d)))
        start, iterations, _ = run_em(step, start, FINE_TOL / np.sqrt(n), iterations + 1)
    n_cheap = min(MOST_CHEAP_STEPS, CHEAP_BUDGET // (n * d * d)) if n >= LONG * d else 0
    run = run_em(step, start, tol, max(LAST_STEPS, n_cheap))
    model = first.changed(distribution=run.distribution, scale=scale)
    if request.n_pooled:
        model, blind = _with_neighbors(model, blind, standard, held_out, loss, request)
    model = model.changed(factors=blind.fill_factors(n_threads, True, scale.totals == 0))
    return TableFit(model, blind, iterations + run.iterations, run.converged)


def count_steps(rows: Floats) -> int:
    gaps = np.isnan(rows)
    affordable = EM_BUDGET / (1 + gaps.any(axis=1).sum() * float(rows.shape[1]) ** 3)
    return LEAST_STEPS + int(min(STEPS_IF_ALL_MISSING * gaps.mean(), affordable))


def _least_ridge(n: int, d: int) -> float:
    """For EM. In a wide table each row has a direction of its own, with a variance of up to d / n.
    Under a smaller ridge, a step would only give the row its last fills again."""
    return min(d / n / 4, RIDGES[1]) if d > n else 0


def scale_of(rows: Floats, transforms: Transforms, floors: Floats | float = -np.inf) -> Scale:
    transformed = transforms.apply(rows)
    scale = Scale.of(transformed[:EM_ROWS], floors).widened(transformed)
    if not transforms:
        return scale
    means = scale.standardize(transforms.apply(Moments.of(rows[:EM_ROWS]).means[None]))[0]
    is_changed = (transforms.kinds > 0) & ~np.isnan(means)
    return scale._replace(averages=np.where(is_changed, means, scale.averages))


def _fit_blind(
    sample: Floats,
    scale: Scale,
    transforms: Transforms,
    held_out: HeldOut,
    loss: TrialLoss,
    request: TableRequest,
    rng: np.random.Generator,
    n_steps: int | None = None,
) -> tuple[Validation[TableModel], int]:
    """A model for each fold, and the steps of EM. The trials are to measure its own variances, so
    it has no least ones."""
    n, d = sample.shape
    scale = scale._replace(rarities=0 * scale.rarities)
    ridge = request.fixed.get("ridge", max(START["ridge"], _least_ridge(n, d)))
    prior_share = 10 * (d / n) ** 2
    models, steps = [], []
    for fold in range(held_out.n_folds):
        training = held_out.training(sample, fold)
        first = TableModel(first_estimate(training, rng), scale, transforms, ridge)
        models.append(first.changed(prior_share=prior_share))
        steps.append(student_step(training, rng, request.n_threads))
    blind, iterations = Validation(models, held_out.trials), 0

    def with_ridge(ridge: float) -> Validation[TableModel]:
        return blind.changed(lambda model: model.changed(ridge=ridge))

    def loss_at(ridge: float) -> Floats:
        return loss(with_ridge(ridge).fill(request.n_threads))

    ends = range(n_steps or count_steps(sample), 0, -STEPS_PER_RIDGE)[::-1]
    is_short = n < max(FEW_ROWS, 2 * d)
    for end, count in zip(ends, np.diff([0, *ends]), strict=True):
        runs = [
            run_em(step, model.distribution, FINE_TOL / np.sqrt(n), count)
            for step, model in zip(steps, blind.models, strict=True)
        ]
        for fold, run in enumerate(runs):
            blind.models[fold] = blind.models[fold].changed(distribution=run.distribution)
        if blind.trials and "ridge" not in request.fixed:
            # Before EM has settled, the best ridge of a long table is one that speeds it up.
            scans = end == ends[-1] or (is_short and end == ends[0])
            factors = (100, ROOT_10) if scans else (ROOT_10,)
            how = {"scans": scans, "leans_high": is_short}
            ridge = search_weight(loss_at, ridge, factors, RIDGES, LEAST_GAIN, **how)
            blind = with_ridge(ridge)
        iterations += runs[0].iterations
    return blind, iterations


def _chosen_transforms(rows: Floats, request: TableRequest, rng: np.random.Generator) -> Transforms:
    """Those that take out a column's skew and lower its own errors, if together they win."""
    n, d = rows.shape
    proposed, none = Transforms.of(rows), Transforms.none(d)
    if not (proposed := proposed.only(request.is_own_field)):
        return none
    plain = scale_of(rows, none, request.floors)
    held_out = HeldOut.of(rows, plain.standardize(rows), n, request.fields, rng, request.n_threads)
    if not held_out.trials:
        return none
    loss = TrialLoss(held_out.trials, plain, request.units)
    request = request._replace(fixed={"ridge": max(START["ridge"], d / n / 4)})

    def fills_with(transforms: Transforms) -> Floats:
        scale = scale_of(rows, transforms, request.floors) if transforms else plain
        sample = on_grid(scale.standardize(transforms.apply(rows)))
        arguments = sample, scale, transforms, held_out, loss, request, rng, PILOT_STEPS
        return _fit_blind(*arguments)[0].fill(request.n_threads)

    without, with_all = fills_with(none), fills_with(proposed)
    baseline = loss(without)
    if not wins(loss(with_all), baseline):
        return none
    before, after = (loss.squares(fills).sum(axis=0) for fills in (without, with_all))
    chosen = proposed.only(after < 1.05 * before)
    fills = with_all if chosen.names == proposed.names else fills_with(chosen)
    is_better = wins(loss(fills), baseline, TRANSFORMS_GAIN, 2)
    return chosen if is_better and loss.squares(fills).sum() < before.sum() else none


def _with_neighbors(
    model: TableModel,
    blind: Validation[TableModel],
    standard: Floats,
    held_out: HeldOut,
    loss: TrialLoss,
    request: TableRequest,
) -> tuple[TableModel, Validation[TableModel]]:
    """The pool is filled without neighbours, and then with those that this gives it."""
    n_threads, pooled, trials = request.n_threads, standard[: request.n_pooled], blind.trials
    weights = {"neighbor_weight": START["neighbor_weight"], "neighbor_ridge": 0.0}
    weights |= {name: request.fixed[name] for name in weights if name in request.fixed}

    def with_pool_of(model: TableModel) -> Validation[TableModel]:
        near = model.neighbors(trials.queries(), n_threads, held_out.twins[trials.sources])
        return blind.changed(lambda own: own.changed(pool=model.pool, **weights), neighbors=near)

    def with_weights(tried: Validation[TableModel], **more: float) -> Validation[TableModel]:
        return tried.changed(lambda own: own.changed(**weights | more))

    def loss_of(tried: Validation[TableModel], **more: float) -> Floats:
        return loss(with_weights(tried, **more).fill(n_threads))

    found = model.with_pool_of(pooled, n_threads).changed(**weights)
    tried, last, is_worth_refining = with_pool_of(found), None, True
    if trials and "neighbor_weight" not in request.fixed:
        searches_ridge = "neighbor_ridge" not in request.fixed
        weights["neighbor_ridge"] += searches_ridge * START["ridge"]

        def search(name: str, factors: tuple[float, ...], limits: tuple[float, float]) -> None:
            def loss_at(value: float) -> Floats:
                return loss_of(tried, **{name: value})

            scans = len(factors) > 1
            weights[name] = search_weight(loss_at, weights[name], factors, limits, scans=scans)

        search("neighbor_weight", (16, 2), NEIGHBOR_WEIGHTS)
        plain, near = blind.fill(n_threads), with_weights(tried).fill(n_threads)
        is_worth_refining = wins(loss(near), loss(plain), WORTH_REFINING, 0)
        if searches_ridge and is_worth_refining:
            search("neighbor_ridge", (ROOT_10,), NEIGHBOR_RIDGES)
            search("neighbor_weight", (2,), NEIGHBOR_WEIGHTS)
            near = with_weights(tried).fill(n_threads)
        last = loss(near)
        # Neighbours can serve the typical row, or the codes of categories, at the others' cost.
        in_all = [loss.nearly_squared(fills, request.is_own_field) for fills in (near, plain)]
        least_gain = CLEAR_GAIN if in_all[0] > in_all[1] else request.least_gain or 0.0
        if not wins(last, loss(plain), least_gain):
            weights = {"neighbor_weight": 0.0, "neighbor_ridge": 0.0}
    if request.least_gain is not None and (last is None or weights["neighbor_weight"] == 0):
        return model, blind

    hidden, found = held_out.of_fold(0), found.changed(**weights)
    tried = with_weights(tried)
    for _ in range(MOST_REFILLS if weights["neighbor_weight"] and is_worth_refining else 0):
        assert found.pool is not None
        gaps = found.pool.gaps.copy()
        gaps[hidden[hidden < len(pooled)]] = 0xFF  # no fill may draw on what the trials hide
        again = found.changed(pool=found.pool._replace(gaps=gaps)).with_pool_of(pooled, n_threads)
        if last is None:
            return again, with_pool_of(again)
        before, last = last, loss_of(retried := with_pool_of(again))
        if not wins(before, last):
            found, tried = again, retried
        if not wins(last, before, CLEAR_GAIN):
            break
    return found, tried
