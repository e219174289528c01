"""The plain Flask app that a team would write around scikit-learn."""

import io

import flask
import pandas as pd
import pipelines

app = flask.Flask(__name__)
models = pipelines.load()


@app.post("/predict/<name>")
def predict(name):
    if flask.request.mimetype == "text/csv":
        table = pd.read_csv(io.BytesIO(flask.request.get_data()))
        return {"predictions": models[name].predict(table.to_numpy()).tolist()}
    return models[name].answer(flask.request.get_json()["instances"])
