"""Fits models on request, in any contender's environment: a line of JSON in, a line of JSON out.

Each fitter takes the data and its settings, and returns a function that scores rows. Only the fitter is timed.
"""

import json
import sys
import time
from functools import cached_property, lru_cache, partial  # noqa: TID251 (the peers have no linserve)
from pathlib import Path

import numpy as np

PROBE = 2000


class Data:
    """Frames are made by the first fit that needs them, which is not a timed one."""

    def __init__(self, path):
        self.path = Path(path)
        with np.load(path) as arrays:
            self.X, self.codes, self.y = arrays["X"], arrays["codes"], arrays["y"]
        self.names = [f"x{index}" for index in range(self.X.shape[1])]
        self.categories = [f"c{index}" for index in range(self.codes.shape[1])]

    @cached_property
    def inputs(self):
        """The array, or with categories a pandas frame."""
        if not self.categories:
            return self.X
        import pandas as pd

        words = (pd.Categorical(codes).rename_categories("level{}".format) for codes in self.codes.T)
        return pd.DataFrame(self.X, columns=self.names).assign(**dict(zip(self.categories, words, strict=True)))

    @cached_property
    def pandas(self):
        import pandas as pd

        return pd.DataFrame(np.column_stack([self.X, self.y]), columns=[*self.names, "y"])

    def table(self, form):
        """The pandas frame, or the path of the file in that format."""
        return self.pandas if form == "frame" else self.path.with_suffix(f".{form}")

    @cached_property
    def polars(self):
        import polars as pl

        return pl.DataFrame(self.X, schema=self.names).with_columns(y=self.y).rechunk()


def linserve(data, **options):
    import linserve

    model = linserve.train(X=data.inputs, y=data.y, **options)
    return (lambda rows: _log_odds(model.predict_proba(rows))) if model.card.classes else model.predict


def linserve_table(data, form, **options):
    import linserve

    return linserve.train(data.table(form), target="y", **options).predict


def sklearn_table(data, form, estimator, **settings):
    import pandas as pd
    from sklearn import linear_model

    readers = {"csv": pd.read_csv, "json": pd.read_json, "jsonl": partial(pd.read_json, lines=True)}
    table = data.table(form) if form == "frame" else readers[form](data.table(form))
    return getattr(linear_model, estimator)(**settings).fit(table.drop(columns="y"), table["y"]).predict


def sklearn(data, estimator, **settings):
    from sklearn import linear_model, neural_network
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    model = getattr(neural_network if estimator.startswith("MLP") else linear_model, estimator)(**settings)
    if data.categories:
        encoder = (OneHotEncoder(), data.categories)
        model = make_pipeline(make_column_transformer(encoder, remainder="passthrough", sparse_threshold=1), model)
    model.fit(data.inputs, data.y)
    return getattr(model, "decision_function", model.predict)


def glum(data, estimator="GeneralizedLinearRegressor", inference=False, **settings):
    import glum

    model = getattr(glum, estimator)(drop_first=True, **settings)
    model.fit(data.inputs, data.y, **{"store_covariance_matrix": True} if inference else {})
    return (lambda rows: _logit(model.predict(rows))) if settings.get("family") == "binomial" else model.predict


def statsmodels(data):
    from statsmodels.regression.linear_model import OLS

    fit = OLS(data.y, np.column_stack([np.ones(len(data.y)), data.X])).fit(method="qr")
    fit.conf_int()
    return lambda rows: fit.params[0] + rows @ fit.params[1:]


def statsmodels_quantile(data, **settings):
    from statsmodels.regression.quantile_regression import QuantReg

    fit = QuantReg(data.y, np.column_stack([np.ones(len(data.y)), data.X])).fit(**settings)
    return lambda rows: fit.params[0] + rows @ fit.params[1:]


def statsmodels_huber(data, **settings):
    from statsmodels.robust.robust_linear_model import RLM

    fit = RLM(data.y, np.column_stack([np.ones(len(data.y)), data.X])).fit(**settings)
    return lambda rows: fit.params[0] + rows @ fit.params[1:]


def polars_ols(data, **settings):
    import polars_ols

    fit = polars_ols.compute_least_squares(
        "y", *data.names, add_intercept=True, mode="statistics", ols_kwargs=polars_ols.OLSKwargs(**settings)
    )
    *weights, intercept = data.polars.select(fit).item()["coefficients"]
    return lambda rows: intercept + rows @ weights


def _log_odds(probabilities):
    return np.log(probabilities[:, 1] / probabilities[:, 0])


def _logit(probability):
    return _log_odds(np.column_stack([1 - probability, probability]))


def main():
    # Libraries may print, and the replies must stay apart from that.
    replies, sys.stdout = sys.stdout, sys.stderr
    load = lru_cache(maxsize=1)(Data)
    for line in sys.stdin:
        fitter, settings, path, repeats = json.loads(line)
        if "form" in settings:
            fitter += "_table"
        data, started = load(path), time.perf_counter()
        for _ in range(repeats):
            score = globals()[fitter](data, **settings)
        seconds = (time.perf_counter() - started) / repeats
        print(json.dumps([seconds, score(data.inputs[:PROBE]).tolist()]), file=replies, flush=True)


if __name__ == "__main__":
    main()
