"""Gradient descent: batch, mini-batch and stochastic, for least squares and log loss."""

from collections.abc import Callable
from decimal import ROUND_DOWN, Context
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix
from linserve.errors import Invalid
from linserve.families import Family
from linserve.solvers.descent.methods import AutomaticRate, FixedRate, Position
from linserve.solvers.descent.surface import CentralMoments, Surface
from linserve.solvers.design import Batches
from linserve.solvers.objective import Penalty, Scaling

# A fit has converged when `Surface.distance` is at most this.
TOLERANCE = 1e-7
# A run with no set length gets the most epochs that fit in this many multiplications, within these bounds.
MAX_WORK, MIN_CAP, MAX_CAP = 2e10, 1_000, 100_000
PATIENCE = 10
HISTORY = 100
MAX_LOGGED_TERMS = 10


class Schedule(Struct, frozen=True):
    """The user's settings for descent, with None for a default. `initial` lists theta for each output in turn."""

    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    shuffle: bool = True
    initial: tuple[float, ...] = ()
    log_every: int | None = None
    seed: int = 0


class EpochCost(NamedTuple):
    """The cost, without the penalty, after an epoch."""

    epoch: int
    cost: float
    theta: Matrix | None


class Descent(Struct, frozen=True):
    """The result of a descent. With no rate given, `learning_rate` is one at which plain steps are stable."""

    theta: Matrix
    converged: bool
    epochs: int
    learning_rate: float
    history: list[EpochCost]


def descend(
    batches: Batches,
    scaling: Scaling,
    family: Family,
    penalty: Penalty,
    schedule: Schedule,
    *,
    moments: CentralMoments | None,
    progress: Callable[[EpochCost], None] | None = None,
) -> Descent:
    """Minimise the objective by gradient descent. A multinomial theta has the form that `fit_glm` gives it."""
    surface = Surface(batches, scaling, family, penalty, moments)
    batch_size = min(schedule.batch_size or surface.rows, surface.rows)
    shuffler = np.random.default_rng(schedule.seed) if schedule.shuffle else None
    rate, theta = schedule.learning_rate, _initial(schedule.initial, surface)
    if rate and family.is_quadratic and rate * surface.lipschitz(surface.users) > 2:
        raise _diverges(surface, rate, batch_size)
    method = (
        FixedRate(surface, theta, batch_size, shuffler, rate)
        if rate
        else AutomaticRate(surface, theta, batch_size, shuffler)
    )
    log = _Log(schedule, method, progress, penalised=penalty.alpha > 0)
    with np.errstate(over="ignore", invalid="ignore"):
        start = method.position
        if schedule.initial and not np.isfinite(start.objective):
            raise Invalid(
                "initial is so large that the cost overflows. Start nearer to zero.", "invalid_option", option="initial"
            )
        epochs = _run(method, schedule.epochs, _cap(surface, batch_size), log)
        if rate and _has_diverged(start, method.position, rate, batch_size):
            raise _diverges(surface, rate, batch_size)
    log.finish(epochs)
    converged = method.position.distance <= TOLERANCE
    return Descent(log.theta, converged, epochs, rate or _working_rate(surface, batch_size), log.entries)


def _initial(values: tuple[float, ...], surface: Surface) -> Matrix:
    theta = np.zeros(surface.shape)
    if values:
        fitted = theta if surface.users.scaling.fixed_intercept is None else theta[1:]
        fitted[:] = np.reshape(values, (-1, len(fitted))).T
    return theta


def _cap(surface: Surface, batch_size: int) -> int:
    terms, outputs = surface.shape
    reads_rows = surface.needs_rows or batch_size < surface.rows
    work = surface.rows * (terms + 100) * outputs if reads_rows else terms**2
    return int(np.clip(MAX_WORK // work, MIN_CAP, MAX_CAP))


class _Log:
    """The loss history. When the count of epochs is unknown, it is thinned as it grows."""

    def __init__(
        self,
        schedule: Schedule,
        method: FixedRate | AutomaticRate,
        progress: Callable[[EpochCost], None] | None,
        penalised: bool,
    ) -> None:
        self.entries: list[EpochCost] = []
        self._every = schedule.log_every or max(1, round((schedule.epochs or 0) / HISTORY))
        self._thins = not (schedule.log_every or schedule.epochs)
        self._method, self._progress, self._penalised = method, progress, penalised

    @property
    def theta(self) -> Matrix:
        theta = self._method.theta
        if theta.shape[1] == 1:
            return theta
        # Adding the same to every class changes no probability.
        return np.concatenate([theta[:1] - theta[0].mean(), theta[1:]]) if self._penalised else theta - theta[:, :1]

    def after(self, epoch: int) -> None:
        if epoch % self._every == 0:
            self._add(epoch)
        if self._thins and len(self.entries) >= 1.4 * HISTORY:
            self.entries, self._every = self.entries[1::2], 2 * self._every

    def finish(self, epoch: int) -> None:
        if epoch % self._every:
            self._add(epoch)

    def _add(self, epoch: int) -> None:
        theta = self.theta
        entry = EpochCost(epoch, self._method.position.cost, theta if len(theta) <= 1 + MAX_LOGGED_TERMS else None)
        self.entries.append(entry)
        if self._progress and np.isfinite(entry.cost):
            self._progress(entry)


def _run(method: FixedRate | AutomaticRate, epochs: int | None, cap: int, log: _Log) -> int:
    """The count of epochs run. With none set, it ends on convergence, at the cap, or when nothing improves."""
    lowest, nearest, improved = np.inf, np.inf, 0
    for epoch in range(1, (epochs or cap) + 1):
        method.epoch()
        position = method.position
        if not np.isfinite(position.point).all():
            break
        log.after(epoch)
        if epochs:
            continue
        if position.objective < lowest * (1 - 1e-9) or position.distance < nearest * (1 - 1e-6):
            lowest, nearest, improved = min(lowest, position.objective), min(nearest, position.distance), epoch
        if position.distance <= TOLERANCE or epoch - improved > max(PATIENCE, improved // 2):
            break
    return epoch


def _has_diverged(start: Position, end: Position, rate: float, batch_size: int) -> bool:
    """Whether an unsafe rate left the fit worse than its start; with noisy steps, than twice that or no fit at all."""
    surface = start.surface
    if end.objective <= surface.null_cost and batch_size < surface.rows:
        return False
    bound = 2 * max(start.objective, surface.null_cost) if batch_size < surface.rows else start.objective * (1 + 1e-9)
    return not end.objective <= bound and rate > surface.safe_rate(surface.users, batch_size)


def _working_rate(surface: Surface, batch_size: int) -> float:
    """The safe rate, rounded down to two digits."""
    return float(Context(2, ROUND_DOWN).create_decimal(f"{surface.safe_rate(surface.users, batch_size):.10g}"))


def _diverges(surface: Surface, rate: float, batch_size: int) -> Invalid:
    return Invalid(
        f"Gradient descent diverges with learning_rate {rate:g}: its steps overshoot, and the cost grows. "
        f"Use learning_rate {_working_rate(surface, batch_size):g} or less, or leave it unset.",
        "diverged",
        option="learning_rate",
    )
