"""Ridge, lasso and the elastic net: one fit, or a path of fits over falling alphas."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.solvers.active_set import QrQuadratic, Quadratic, minimise, path_segment, refine
from linserve.solvers.convergence_warnings import ignoring_convergence
from linserve.solvers.homotopy import homotopy
from linserve.solvers.lapack import lapack
from linserve.solvers.least_squares import MAX_INFLATION
from linserve.solvers.objective import Penalty
from linserve.solvers.qr import triangular

ALPHAS = 100
# With many terms, a path comes this many alphas at a time, so that cross-validation can stop once past the best.
STRETCH = 10
# Up to this many terms, exact steps along a path are quicker than coordinate descent, and need no scikit-learn.
FEW_TERMS = 120
# With more terms than this, the non-zero weights change too often along a path for looking ahead to pay.
SEGMENT_TERMS = 24
# Eigenvalues of cross-products are reliable down to this share of their sum. Singular values go further, more slowly.
RESOLVED = 1e-12
# A search with a tolerance under this share of the L1 part finds the minimum for an alpha that is as near to its own.
NEGLIGIBLE = 1e-4
# Below this share of its useful range, a penalty lets a wide fit nearly interpolate, and coordinate descent crawls.
SLIGHT = 7e-3


def alpha_grid(quadratic: Quadratic, l1_ratio: float) -> Vector:
    """Falling alphas, from one that leaves (nearly) nothing of the weights to one that barely shrinks them."""
    variances = np.square(quadratic.norms)
    largest = float(np.abs(quadratic.Xty).max(initial=0.0))
    if not largest:
        return np.ones(1)
    depth = 1e-3 if quadratic.is_wide else 1e-4
    # The L1 part is in the target's units and the L2 part is not, so each has its own idea of small and large.
    # Unscaled terms differ in size, and the grid must reach far enough down to free the smallest.
    least = variances[variances > 0].min()
    top, bottom = 100 * variances.sum(), 1e-2 * depth * least
    if l1_ratio:
        top = largest / l1_ratio if l1_ratio == 1 else min(largest / l1_ratio, top / (1 - l1_ratio))
        lowest = depth * top * (least / variances.max()) ** 0.5
        bottom = lowest if l1_ratio == 1 else min(lowest, 100 * bottom / (1 - l1_ratio))
    return np.geomspace(top, bottom, ALPHAS)


def path(quadratic: Quadratic, l1_ratio: float, alphas: Vector, *, as_start: bool = False) -> Iterator[Matrix]:
    """The weights at each alpha, as (terms, alphas) matrices that cover the alphas in order.

    A path `as_start` for `minimise` may lack a term that it would need on the way but not at the end.
    """
    if not l1_ratio:
        yield _ridge_path(quadratic, alphas)
        return
    w = np.zeros(quadratic.terms)
    if len(w) <= FEW_TERMS:
        yield _exact_stretch(quadratic, l1_ratio, alphas, w)
        return
    stretch_of = (
        partial(_screened_stretch, checked=1 if as_start else STRETCH) if quadratic.is_wide else _descent_stretch
    )
    for start in range(0, len(alphas), STRETCH):
        stretch = stretch_of(quadratic, l1_ratio, alphas[start : start + STRETCH], w)
        w = stretch[:, -1].copy()
        yield stretch


def solve(quadratic: Quadratic, penalty: Penalty, near: Vector | None = None) -> tuple[Vector, bool]:
    """The weights, and whether the optimality conditions hold for them. `near` is a good start, if one is known."""
    if not penalty.l1:
        return _ridge(quadratic, penalty.l2), True
    near = _start(quadratic, penalty) if near is None else near
    if quadratic.is_wide and len(held := near.nonzero()[0]):
        # Settling these weights among themselves first leaves, as a rule, one look at all the other terms.
        near = near.copy()
        near[held] = minimise(quadratic.narrowed(held), penalty, near[held])[0]
    w, converged = minimise(quadratic, penalty, near)
    loose = (quadratic.tolerance > NEGLIGIBLE * penalty.l1).nonzero()[0]
    if converged and (not len(loose) or (quadratic.norms[loose] ** 2 <= MAX_INFLATION * penalty.l2).all()):
        return refine(quadratic, penalty, w), True
    return minimise(QrQuadratic(quadratic, w), penalty, w)


def _start(quadratic: Quadratic, penalty: Penalty) -> Vector:
    """Weights from which `minimise` has few steps to take."""
    if quadratic.terms <= FEW_TERMS or (top := float(np.abs(quadratic.Xty).max()) / penalty.l1_ratio) <= penalty.alpha:
        return np.zeros(quadratic.terms)
    if quadratic.is_wide and penalty.alpha < SLIGHT * top and penalty.l2 < SLIGHT * np.mean(quadratic.norms**2):
        return homotopy(quadratic, penalty)
    alphas = np.geomspace(top, penalty.alpha, 2 + int(min(10 * np.log10(top / penalty.alpha), 40)))
    return list(path(quadratic, penalty.l1_ratio, alphas, as_start=True))[-1][:, -1]


def is_well_conditioned(quadratic: Quadratic, l2: float, columns: NDArray[np.intp], sizes: Vector) -> bool:
    """Whether cross-products are accurate enough for these columns' weights. `sizes` are norms before centring."""
    squares = np.square(np.maximum(sizes, quadratic.norms)[columns])
    if squares.max(initial=0.0) <= MAX_INFLATION * l2:
        return True
    inverse = quadratic.newton_step(columns, l2, np.eye(len(columns)))
    return bool(np.all(inverse.diagonal() * squares <= MAX_INFLATION))


def _ridge(quadratic: Quadratic, l2: float) -> Vector:
    """The ridge weights, by QR of the rows stacked on the penalty, which suits a tiny alpha or unscaled terms."""
    A, b = quadratic.A, quadratic.b
    size = min(A.shape)
    if not size:
        return np.zeros(A.shape[1])
    prior = np.zeros((size, size))
    prior.ravel()[:: size + 1] = l2**0.5
    if quadratic.is_wide:
        # A penalty this large bounds the condition number, and then cross-products are safe and far quicker.
        is_safe = quadratic.norms @ quadratic.norms <= MAX_INFLATION * l2
        R = scipy.linalg.cholesky(A @ A.T + l2 * np.eye(size)) if is_safe else triangular(np.vstack([A.T, prior]))
        w: Vector = scipy.linalg.cho_solve((R, False), b) @ A
    else:
        stacked = np.zeros((len(A) + size, size + 1), order="F")
        stacked[: len(A), :size], stacked[: len(A), size], stacked[len(A) :, :size] = A, b, prior
        R = triangular(stacked)
        w = lapack.dtrtrs(R[:size, :size], R[:size, size])[0]
    return w


def _ridge_path(quadratic: Quadratic, alphas: Vector) -> Matrix:
    A = quadratic.A
    if alphas[-1] < RESOLVED * np.square(quadratic.norms).sum():
        left, singular, right = scipy.linalg.svd(A, full_matrices=False)
        found: Matrix = right.T @ ((quadratic.b @ left * singular)[:, None] / (np.square(singular)[:, None] + alphas))
        return found
    values, vectors = np.linalg.eigh(A @ A.T if quadratic.is_wide else quadratic.gram)
    along = (quadratic.b if quadratic.is_wide else quadratic.Xty) @ vectors
    shrunk: Matrix = vectors @ (along[:, None] / (values.clip(0)[:, None] + alphas))
    return A.T @ shrunk if quadratic.is_wide else shrunk


def _exact_stretch(quadratic: Quadratic, l1_ratio: float, alphas: Vector, w: Vector) -> Matrix:
    stretch = np.empty((len(w), len(alphas)))
    done = 0
    while done < len(alphas):
        stretch[:, done] = w = minimise(quadratic, Penalty(float(alphas[done]), l1_ratio), w)[0]
        done += 1
        if len(w) <= SEGMENT_TERMS and (ahead := path_segment(quadratic, l1_ratio, alphas[done:], w)).size:
            stretch[:, done : done + ahead.shape[1]] = ahead
            done, w = done + ahead.shape[1], ahead[:, -1]
    return stretch


def _screened_stretch(quadratic: Quadratic, l1_ratio: float, alphas: Vector, w: Vector, checked: int) -> Matrix:
    """Descend on the likeliest terms, and add more until the KKT conditions hold at the last `checked` alphas."""
    chosen, stretch = np.flatnonzero(w), np.zeros((len(w), len(alphas)))
    violation = np.abs(quadratic.negative_gradient(w))
    violation[chosen] = 0.0
    wanted = _largest(violation, FEW_TERMS + len(chosen))
    while len(wanted):
        chosen = np.union1d(chosen, wanted)
        few = quadratic.narrowed(chosen)
        stretch[chosen] = _descent_stretch(few, l1_ratio, alphas, w[chosen])
        gradients = quadratic.products(few.b - (few.A @ stretch[chosen, -checked:]).T)
        violation = (np.abs(gradients) / (l1_ratio * alphas[-checked:, None])).max(axis=0)
        violation[chosen] = 0.0
        wanted = _largest(violation, min(len(chosen), 2 * int(np.count_nonzero(violation > 1.001))))
    return stretch


def _largest(values: Vector, count: int) -> NDArray[np.intp]:
    """The indexes of so many of the largest values, in no order."""
    return np.argpartition(-values, min(count, len(values) - 1))[:count]


def _descent_stretch(quadratic: Quadratic, l1_ratio: float, alphas: Vector, w: Vector) -> Matrix:
    """Rough weights at each alpha, by coordinate descent.

    They are close enough to compare alphas and to start `minimise`, which alone decides whether a fit converged.
    """
    from sklearn import config_context
    from sklearn.linear_model import enet_path

    A = np.asfortranarray(quadratic.A)
    gram = {"precompute": False} if quadratic.is_wide else {"precompute": quadratic.gram, "Xy": quadratic.Xty}
    with ignoring_convergence(), config_context(skip_parameter_validation=True):
        # scikit-learn divides the cost by the count of rows, which a summary's root has already done.
        found = enet_path(
            A, quadratic.b, l1_ratio=l1_ratio, alphas=alphas / len(A), coef_init=w, tol=1e-5, check_input=False, **gram
        )
    return np.asarray(found[1])
