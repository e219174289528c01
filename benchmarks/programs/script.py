"""The pandas and scikit-learn script that linserve's commands replace: train|predict ENGINE FILE."""

import sys

import joblib
import pandas as pd
from sklearn.linear_model import LinearRegression

if __name__ == "__main__":
    action, engine, path = sys.argv[1:]
    table = pd.read_csv(path, engine=engine)
    if action == "train":
        y = table.pop("y")
        joblib.dump(LinearRegression().fit(table, y), "model.joblib")
    else:
        model = joblib.load("model.joblib")
        table["prediction"] = model.predict(table[model.feature_names_in_])
        table.to_csv("scored.csv", index=False)
