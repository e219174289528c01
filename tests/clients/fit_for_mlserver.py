"""Runs in MLServer's environment: fits scikit-learn on the tables on standard input, into a model repository here."""

import json
import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

if __name__ == "__main__":
    for name, table in json.load(sys.stdin).items():
        y, X = table.pop("y"), pd.DataFrame(table)
        model = LinearRegression() if isinstance(y[0], float) else LogisticRegression()
        if "city" in table:
            encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
            model = make_pipeline(encoder, model).fit(X, y)
        else:
            model.fit(X.to_numpy(), y)
        Path(name).mkdir()
        joblib.dump(model, Path(name, "model.joblib"))
        settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"version": "1"}}
        Path(name, "model-settings.json").write_text(json.dumps(settings))
