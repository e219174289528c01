"""Backward elimination of the components that a fitted model is better without."""

from collections.abc import Collection

import numpy as np

from linserve.solvers.additive.model import AdditiveModel

# A component goes when the log evidence is this much higher without it. Those in doubt stay, shrunk.
LEAST_LOSS = 0.5


def useless_components(model: AdditiveModel, kinds: Collection[str]) -> list[int]:
    """The indexes of the dense components of these kinds that should go. Each is judged without those before it.

    The Bayes factor is the Savage-Dickey ratio: the prior's density at 0 over the posterior's.
    """
    judged = [at for at, each in enumerate(model.components) if each.kind in kinds and each.size and not each.is_sparse]
    if not judged:
        return []
    places = np.r_[tuple(model.spans[at] for at in judged)]
    owners, scales = (
        np.repeat(judged, [model.components[at].size for at in judged]),
        model.prior_variances[places] ** -0.5,
    )
    # In units of the prior's standard deviations, for each output.
    means = (scales[:, None] * model.coefficients[places]).T[..., None]
    roots = [factor[:, places - model.precision.sparse] * scales for factor in model.precision.factors]
    covariances = np.array([root.T @ root for root in roots])

    def gain(component: int) -> float:
        own = (owners == component).nonzero()[0]
        block, mean = covariances[:, own[:, None], own], means[:, own]
        return float(np.vdot(mean, np.linalg.solve(block, mean)) + np.linalg.slogdet(block)[1].sum()) / 2

    useless = []
    for component in sorted(judged, key=gain):
        if gain(component) < -LEAST_LOSS:
            useless.append(component)
            own = (owners == component).nonzero()[0]
            regression = np.linalg.solve(covariances[:, own[:, None], own], covariances[:, own]).mT
            means -= regression @ means[:, own]
            covariances -= regression @ covariances[:, own]
    return useless
