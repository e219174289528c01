"""The two ways to descend: at the user's learning rate, or with no tuning."""

import numpy as np

from linserve.arrays import Matrix
from linserve.caching import cached_property
from linserve.solvers.descent.steps import CompiledSteps, CorrectedSteps, PlainSteps
from linserve.solvers.descent.surface import Surface

# A descent that outlasts this many epochs is held up by correlated terms, and goes on along decorrelated ones.
SLOW = 200


class Position:
    """A point in standard coordinates. Its cost and gradient may take a pass, so they wait until they are needed."""

    def __init__(self, surface: Surface, point: Matrix) -> None:
        self.surface, self.point = surface, point

    @cached_property
    def _measured(self) -> tuple[float, Matrix]:
        return self.surface.at(self.point)

    @property
    def cost(self) -> float:
        return self._measured[0]

    @property
    def gradient(self) -> Matrix:
        return self._measured[1]

    @cached_property
    def objective(self) -> float:
        return self.cost + self.surface.standard.penalty(self.point)

    @cached_property
    def distance(self) -> float:
        return self.surface.distance(self.point, self.gradient)


class FixedRate:
    """theta -= rate * gradient, and nothing else."""

    def __init__(
        self, surface: Surface, theta: Matrix, batch_size: int, shuffler: np.random.Generator | None, rate: float
    ) -> None:
        self.theta, self.position = theta, Position(surface, surface.to_standard(theta))
        self._surface, self._rate = surface, rate
        self._steps: PlainSteps | CompiledSteps | None = None
        if CompiledSteps.suits(surface, rate, batch_size):
            self._steps = CompiledSteps(surface, rate, shuffler)
        elif batch_size < surface.rows:
            self._steps = PlainSteps(surface, rate, batch_size, shuffler)

    def epoch(self) -> None:
        surface = self._surface
        if self._steps:
            self.theta = self._steps.epoch(self.theta)
        else:
            self.theta = surface.users.step(self.theta, surface.users_gradient(self.position.gradient), self._rate)
        self.position = Position(surface, surface.to_standard(self.theta))


class AutomaticRate:
    """Gradient descent that chooses its own learning rate.

    Each epoch is a step down the whole gradient, then any mini-batch steps, then Nesterov's momentum.

    An epoch that raises the objective is undone, so at worst this is accelerated batch descent, which converges.
    """

    def __init__(self, surface: Surface, theta: Matrix, batch_size: int, shuffler: np.random.Generator | None) -> None:
        self.position = Position(surface, surface.to_standard(theta))
        self._surface, self._rate = surface, 1 / surface.lipschitz(surface.standard)
        self._steps = CorrectedSteps(surface, batch_size, shuffler) if batch_size < surface.rows else None
        self._landed, self._streak, self._stride = self.position.point, 0, np.inf
        self._epochs = 0

    @property
    def theta(self) -> Matrix:
        return self._surface.to_users(self.position.point)

    def epoch(self) -> None:
        surface, here = self._surface, self.position
        self._epochs += 1
        if self._epochs > SLOW and surface.can_decorrelate:
            landed = surface.decorrelated_step(here.point, here.gradient)
        else:
            landed = surface.standard.step(here.point, here.gradient, self._rate)
        if self._steps:
            landed = self._steps.epoch(here.point, here.gradient, landed)
        step, travel = landed - here.point, landed - self._landed
        stride = float(np.vdot(step, step))
        # Momentum starts afresh when it points uphill, and when steps are closing in fast without it.
        if np.vdot(step, travel) < 0 or stride < 0.1 * self._stride:
            self._streak = 0
        ahead = landed + self._streak / (self._streak + 3) * travel
        if surface.standard.l1[-1, 0]:
            ahead[1:] *= ahead[1:] * landed[1:] > 0
        there = Position(surface, ahead)
        if there.objective <= here.objective + 1e-13 * (here.objective + surface.null_cost):
            self.position, self._landed, self._streak, self._stride = there, landed, self._streak + 1, stride
            return
        if self._steps and not self._streak:
            self._steps.rate = max(self._steps.rate / 2, 1e-30)
        self._landed, self._streak = here.point, 0
