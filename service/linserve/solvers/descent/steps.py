"""Epochs of mini-batch steps, without a Python loop over rows.

In a *run* of consecutive steps, each row's score is its score at the start, less what earlier rows' steps did to it:
s = s0 - K @ u, where K holds the products of rows with earlier rows and u is rate * share * (fitted - target).
For least squares that is one triangular system. For log loss, substituting settles it, at worst one step at a time.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.solvers.descent.rows import EpochRows, ScaledRows
from linserve.solvers.descent.surface import Surface
from linserve.solvers.objective import soft_threshold

RUN_ROWS = 64
# From this size a mini-batch is quicker taken alone than in a run.
LARGE_BATCH = 17
# Steps at an automatic rate need not be exact, since each epoch is checked: they are solved to within this share.
SETTLED = 0.25
# An automatic rate falls through each epoch. These are in units of 1 / (steps in an epoch * greatest curvature).
# The first, times the condition number, settles even the flattest direction, so a higher rate would only add noise.
# The last averages over much of the data.
FIRST_RATE, LAST_RATE = 30, 4
# From this many rows, scikit-learn's loop repays the time taken to import and call it.
COMPILED_ROWS, COMPILED_CELLS = 20_000, 2**19


class _Runs:
    """How an epoch's steps are grouped into runs.

    `earlier[i, j]` is 1 where row j's step comes before row i's, and `step[i]` counts the steps before row i.
    """

    def __init__(self, family: Family, batch_size: int, tolerance: float, alone: bool = False) -> None:
        self.steps = 1 if alone or batch_size >= LARGE_BATCH else RUN_ROWS // batch_size
        self.family, self.tolerance, self.size = family, tolerance, self.steps * batch_size
        self.step = (np.arange(self.size) // batch_size)[:, None]
        self.earlier = (self.step > self.step.T).astype(float) if self.steps > 1 else np.zeros((1, 1))

    def of(self, Z: Matrix, factor: Matrix) -> Iterator[tuple[slice, Matrix | None]]:
        """Each run's rows and its K: their products, times `factor`."""
        # The product is lower triangular as it comes, and the triangular system has a diagonal of its own.
        is_ready = factor is self.earlier and self.steps == self.size and self.family.is_quadratic
        for start in range(0, len(Z), self.size):
            rows = slice(start, start + self.size)
            if self.steps == 1:
                yield rows, None
                continue
            K = scipy.linalg.blas.dsyrk(1.0, Z[rows].T, trans=1).T
            if not is_ready:
                K *= factor[: len(K), : len(K)]
            yield rows, K

    def settle(self, K: Matrix | None, scores: Matrix, target: Matrix, gains: Matrix) -> Matrix:
        """Solve for a run's u, as the module defines it, from its starting scores. `gains` are rate * share."""
        if K is not None and self.family.is_quadratic:
            np.reciprocal(gains[:, 0], out=K.ravel()[:: len(K) + 1])
            solved: Vector = scipy.linalg.blas.dtrsv(K.T, (scores - target)[:, 0], trans=1)
            return solved[:, None]
        u = gains * (self.family.link.mean(scores) - target)
        if K is not None:
            allowed = self.tolerance**2 * np.vdot(u, u)
            for _ in range(self.steps - 1):
                change, u = u, gains * (self.family.link.mean(scores - K.dot(u)) - target)
                change -= u
                if np.vdot(change, change) <= allowed:
                    break
        return u


class PlainSteps:
    """The textbook's steps, on the user's scaled terms."""

    def __init__(self, surface: Surface, rate: float, batch_size: int, shuffler: np.random.Generator | None) -> None:
        self._rate, self._users = rate, surface.users
        self._offset = surface.users.scaling.fixed_intercept or 0.0
        self._penalised = surface.users.l1.any() or surface.users.l2.any()
        # The L1 term acts after every step, and not linearly, so its steps cannot be taken together.
        self._runs = _Runs(surface.family, batch_size, 1e-13, alone=bool(surface.users.l1.any()))
        self._rows = EpochRows(surface, surface.users.scaling, batch_size, self._runs.size, shuffler)
        self._decay = 1 - rate * surface.users.l2

    def epoch(self, theta: Matrix) -> Matrix:
        for piece in self._rows.epoch():
            fades = self._runs.steps > 1 and self._penalised
            theta = self._fading(theta, piece) if fades else self._through(theta, piece)
        return theta

    def _through(self, theta: Matrix, piece: ScaledRows) -> Matrix:
        runs, gains, threshold = self._runs, self._rate * piece.shares[:, None], self._rate * self._users.l1
        target = self._rows.target(piece)
        for rows, K in runs.of(piece.Z, runs.earlier):
            Z = piece.Z[rows]
            scores = Z.dot(theta) + self._offset if self._offset else Z.dot(theta)
            step = Z.T.dot(runs.settle(K, scores, target[rows], gains[rows]))
            theta = soft_threshold(self._decay * theta - step, threshold) if self._penalised else theta - step
        return theta

    def _fading(self, theta: Matrix, piece: ScaledRows) -> Matrix:
        """The steps through a piece under an L2 term, which shrinks the weights but not the intercept at each step."""
        runs, gains, decay = self._runs, self._rate * piece.shares[:, None], self._decay[-1, 0]
        fading = runs.earlier * decay ** np.maximum(runs.step - runs.step.T - 1, 0)
        unfaded, powers, target = piece.Z[0, 0] * (runs.earlier - fading), decay**runs.step, self._rows.target(piece)
        for rows, K in runs.of(piece.Z, fading):
            Z = piece.Z[rows]
            count, step = len(Z), runs.step[: len(Z)]
            scores = powers[:count] * (Z[:, 1:] @ theta[1:]) + (theta[0] + self._offset)
            u = runs.settle(K + unfaded[:count, :count], scores, target[rows], gains[rows])
            intercept = theta[0] - Z[:, 0] @ u
            theta = decay ** (step[-1, 0] + 1) * theta - Z.T @ (decay ** (step[-1] - step) * u)
            theta[0] = intercept
        return theta


class CompiledSteps:
    """The same steps as PlainSteps, one row at a time, by scikit-learn's loop."""

    def __init__(self, surface: Surface, rate: float, shuffler: np.random.Generator | None) -> None:
        from sklearn.linear_model import SGDClassifier, SGDRegressor

        self._rows = EpochRows(surface, surface.users.scaling, 1, max(1, COMPILED_CELLS // surface.shape[0]), shuffler)
        settings = {"alpha": surface.users.l2[-1, 0], "learning_rate": "constant", "eta0": rate, "shuffle": False}
        self._estimator = (
            SGDClassifier("log_loss", **settings) if surface.family.has_classes else SGDRegressor(**settings)
        )
        self._classes = {"classes": [0.0, 1.0]} if surface.family.has_classes else {}
        self._estimator.partial_fit(np.zeros((1, surface.shape[0])), [0.0], **self._classes)

    @staticmethod
    def suits(surface: Surface, rate: float, batch_size: int) -> bool:
        """Whether scikit-learn's loop would take the same steps, and repay its import.

        It treats L1 and many classes in other ways, and clips residuals at 1e12 and decay at zero.
        """
        users = surface.users
        plain = surface.shape[1] == 1 and users.scaling.fixed_intercept is None and not users.l1.any()
        modest = surface.null_cost + surface.origin[0, 0] ** 2 < 1e16 and rate * users.l2[-1, 0] < 1
        return bool(batch_size == 1 and surface.rows >= COMPILED_ROWS and plain and modest)

    def epoch(self, theta: Matrix) -> Matrix:
        from sklearn import config_context

        estimator = self._estimator
        estimator.intercept_[:], estimator.coef_[..., 1:] = theta[0], theta[1:, 0]
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for piece in self._rows.epoch():
                # The estimator has an intercept of its own, which it does not penalise.
                piece.Z[:, 0] = 0.0
                estimator.partial_fit(
                    piece.Z, self._rows.target(piece)[:, 0], sample_weight=piece.shares, **self._classes
                )
        return np.append(estimator.intercept_, estimator.coef_[..., 1:])[:, None]


class CorrectedSteps:
    """Steps whose noise fades near the minimum: SVRG (Johnson and Zhang, 2013), on standard terms.

    Each mini-batch gives only the change in its gradient since an anchor, where the whole gradient is known.
    """

    def __init__(self, surface: Surface, batch_size: int, shuffler: np.random.Generator | None) -> None:
        self._surface, self._batch_size = surface, batch_size
        self._runs = _Runs(surface.family, batch_size, SETTLED)
        self._rows = EpochRows(surface, surface.standard.scaling, batch_size, self._runs.size, shuffler)
        self._safe_rate = surface.safe_rate(surface.standard, batch_size)
        self._lipschitz = surface.lipschitz(surface.standard)
        unit = batch_size / (surface.rows * self._lipschitz)
        self.rate = min(self._safe_rate / 2, FIRST_RATE * surface.condition_number * unit)
        self._fall = min(1.0, LAST_RATE * unit / self.rate)

    def epoch(self, anchor: Matrix, gradient: Matrix, start: Matrix) -> Matrix:
        """The point after an epoch from `start`, given the whole `gradient` at `anchor`.

        Under L1, weights keep the signs they have at `start`, which makes the penalty smooth.
        """
        standard = self._surface.standard
        moving = (start != 0) | (standard.l1 == 0)
        drift = (gradient + standard.l2 * start + standard.l1 * np.sign(start)) * moving
        change = np.zeros_like(start)
        for piece in self._rows.epoch():
            change = self._through(piece, anchor, start, drift, moving, change)
        end = start + change
        return np.where((end * start > 0) | (standard.l1 == 0), end, 0.0)

    def _through(
        self, piece: ScaledRows, anchor: Matrix, start: Matrix, drift: Matrix, moving: Matrix, change: Matrix
    ) -> Matrix:
        surface, runs = self._surface, self._runs_at(self.rate * self._fall**piece.done)
        offset = surface.standard.scaling.fixed_intercept or 0.0
        target, base = surface.family.link.mean(piece.Z @ anchor + offset), piece.Z @ start + offset
        terms = piece.Z if moving.all() else piece.Z * moving.any(axis=1)
        firsts = np.arange(0, len(terms), runs.size)
        rates = self.rate * self._fall ** (piece.done + firsts / surface.rows)
        spans = rates * np.ceil(np.minimum(len(terms) - firsts, runs.size) / self._batch_size)
        gains = (rates.repeat(runs.size)[: len(terms)] * piece.shares)[:, None]
        if runs.steps > 1:
            base -= np.outer(rates, runs.step).reshape(-1, 1)[: len(terms)] * (terms @ drift)
        plain = not surface.standard.l2.any() and moving.all()
        for (rows, K), span in zip(runs.of(terms, runs.earlier), spans.tolist(), strict=True):
            Z = terms[rows]
            change -= Z.T.dot(runs.settle(K, base[rows] + Z.dot(change), target[rows], gains[rows])) + span * drift
            if not plain:
                change *= moving / (1 + span * surface.standard.l2)
        return change

    def _runs_at(self, rate: float) -> _Runs:
        """The runs to use at this rate. At a low rate, steps barely affect each other and are taken as one batch."""
        steps = int(min((SETTLED - rate / self._safe_rate) / (rate * self._lipschitz), RUN_ROWS**2 / self._batch_size))
        # Without its products a run costs about a third as much, so it may be that much shorter.
        if steps <= max(self._runs.steps // 3, 1):
            return self._runs
        return _Runs(self._surface.family, steps * self._batch_size, SETTLED, alone=True)
