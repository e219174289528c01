"""The pandas scripts that linserve's other commands replace. Each prints one figure that both must agree on.

They take ACTION FILE, and run in linserve's own environment, which has openpyxl.
"""

import sys

import joblib
import numpy as np
import pandas as pd


def fit(path):
    """Stores two models, the second of which lacks the last input."""
    from sklearn.linear_model import LinearRegression

    table = pd.read_csv(path)
    y = table.pop("y")
    joblib.dump(LinearRegression().fit(table, y), "a.joblib")
    joblib.dump(LinearRegression().fit(table.iloc[:, :-1], y), "b.joblib")


def workbook(path):
    from sklearn.linear_model import LinearRegression

    table = pd.read_excel(path)
    y = table.pop("y")
    joblib.dump(model := LinearRegression().fit(table, y), "workbook.joblib")
    return model.intercept_


def evaluate(path):
    from sklearn import metrics

    table = pd.read_csv(path)
    y, predicted = table["y"], _predicted("a", table)
    print(metrics.r2_score(y, predicted), metrics.mean_absolute_error(y, predicted), file=sys.stderr)
    return metrics.root_mean_squared_error(y, predicted)


def compare(path):
    from scipy import stats

    table = pd.read_csv(path)
    a, b = ((table["y"] - _predicted(name, table)) ** 2 for name in "ab")
    print(stats.ttest_rel(b, a).confidence_interval(), file=sys.stderr)
    return np.sqrt(b.mean()) - np.sqrt(a.mean())


def _predicted(name, table):
    model = joblib.load(f"{name}.joblib")
    return model.predict(table[model.feature_names_in_])


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
