"""The scikit-learn models that every peer serves. As a script, it fits one to each CSV file, in NAME/model.joblib.

They take arrays, which scikit-learn checks several times faster than frames.
"""

import sys
from operator import itemgetter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


class WithIntervals(LinearRegression):
    """Each prediction comes with the low and high ends of its 95% interval."""

    def fit(self, X, y):
        super().fit(X, y)
        freedom = len(X) - X.shape[1] - 1
        self.rows_, self.mean_ = len(X), X.mean(axis=0)
        self.whitening_ = np.linalg.inv(np.linalg.qr(X - self.mean_, mode="r"))
        self.width_ = stats.t.ppf(0.975, freedom) * np.linalg.norm(y - super().predict(X)) / freedom**0.5
        return self

    def predict(self, X):
        centre, whitened = super().predict(X), (X - self.mean_) @ self.whitening_
        half = self.width_ * np.sqrt(1 + 1 / self.rows_ + np.vecdot(whitened, whitened))
        return np.column_stack([centre, centre - half, centre + half])


class Served:
    """A stored model, for the peers that leave it to their user to turn a request into an array."""

    def __init__(self, path):
        self.estimator = joblib.load(path)
        self.method = "predict_proba" if hasattr(self.estimator, "predict_proba") else "predict"
        self.predict = getattr(self.estimator, self.method)
        self._in_order = itemgetter(*self.estimator.columns)
        self._dtype = object if hasattr(self.estimator, "steps") else float

    def answer(self, instances):
        rows = list(map(self._in_order, instances)) if isinstance(instances[0], dict) else instances
        return {"predictions": self.predict(np.array(rows, self._dtype)).tolist()}


def load():
    return {path.parent.name: Served(path) for path in Path().glob("*/model.joblib")}


def fit(path):
    X = pd.read_csv(path)
    y = X.pop("y").to_numpy()
    if path.stem == "categories":
        words = [index for index, name in enumerate(X) if name.startswith("c")]
        encoder = OneHotEncoder(drop="first", sparse_output=False)
        model = make_pipeline(make_column_transformer((encoder, words), remainder="passthrough"), LinearRegression())
    elif path.stem == "logistic":
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    else:
        model = WithIntervals() if path.stem == "intervals" else LinearRegression()
    model.fit(X.to_numpy(), y).columns = list(X)
    Path(path.stem).mkdir()
    joblib.dump(model, Path(path.stem, "model.joblib"))


if __name__ == "__main__":
    # Pickled from __main__, WithIntervals could not be found again.
    import pipelines

    for argument in sys.argv[1:]:
        pipelines.fit(Path(argument))
