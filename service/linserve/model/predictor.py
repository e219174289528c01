"""Cells in, scores out: a dot product for numbers and a look-up for categories."""

import numpy as np

from linserve.features.encoding import Encoding
from linserve.features.inputs import Matrix
from linserve.model.parts import Parameters


class Predictor:
    def __init__(self, encoding: Encoding, parameters: Parameters) -> None:
        self.encoding = encoding
        self.parameters = parameters

    def scores(self, cells: Matrix) -> Matrix:
        """The linear scores, (rows, outputs). It checks nothing: a bad cell gives a score that is not finite."""
        encoding, parameters = self.encoding, self.parameters
        scores = np.tile(parameters.intercept, (len(cells), 1))
        for term, span in zip(encoding.terms, encoding.spans, strict=True):
            effect = parameters.weights[span]
            if term.categories:
                effect = np.vstack([effect, parameters.shares[span] @ effect])[encoding.slots(term, cells)]
            values = encoding.values(term, cells)
            scores += effect if values is None else effect * values[:, None]
        return scores
