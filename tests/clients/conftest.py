import numpy as np
import pytest


@pytest.fixture(scope="session")
def tables():
    """For each model, the columns of its inputs and of its target, y."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 120)).round(3)
    city = rng.choice(["Lyon", "Nice", "Zürich"], 120)
    score = a - 2 * b + 2 * noise
    columns = {
        "regression": {"a": a, "b": b, "y": score},
        "binary": {"a": a, "b": b, "y": (score > 0).astype(int)},
        "classifier": {"a": a, "b": b, "y": np.array(["low", "mid", "top"])[np.digitize(score, [-1, 1])]},
        "categories": {"a": a, "city": city, "y": score + (city == "Nice")},
    }
    return {name: {key: column.tolist() for key, column in table.items()} for name, table in columns.items()}
