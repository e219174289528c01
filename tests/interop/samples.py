"""A seeded table with every kind of column, and the pipelines that people fit to such tables."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["area", "year"]


def houses(rows=120, seed=0):
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(rows) < 0.2)

    return pd.DataFrame(
        {
            "id": [f"house {n}" for n in range(rows)],
            "area": rng.uniform(30, 200, rows),
            "year": rng.integers(1950, 2025, rows),
            "age": with_gaps(rng.uniform(0, 60, rows)),
            "city": rng.choice(["Nice", "Lyon", " Paris", "Metz"], rows, p=[0.45, 0.4, 0.08, 0.07]),
            "heating": with_gaps(rng.choice(["gas", "oil", "wood"], rows)),
            "floor": rng.choice([1, 2, 10], rows),
            "garden": rng.random(rows) < 0.5,
        }
    )


def prices(table):
    noise = np.random.default_rng(1).normal(size=len(table))
    return (2 * table.area + table.year / 3 + 40 * (table.city == "Nice") + 9 * table.garden + 30 * noise).to_numpy()


def usual_preprocessing():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), [*NUMBERS, "age"]),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
            ["city", "heating"],
        ),
    )


def records(table):
    """Rows as a JSON caller sends them."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
