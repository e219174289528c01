"""The app that `mlflow models serve` runs under uvicorn. It holds one model, so the query string picks among apps."""

import mlflow.pyfunc
import mlflow.sklearn
import pipelines
from mlflow.pyfunc import scoring_server


def create_app():
    apps = {}
    for name, served in pipelines.load().items():
        options = {"serialization_format": "cloudpickle", "pip_requirements": [], "pyfunc_predict_fn": served.method}
        mlflow.sklearn.save_model(served.estimator, f"{name}/mlflow", **options)
        apps[name.encode()] = scoring_server.init(mlflow.pyfunc.load_model(f"{name}/mlflow"))

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await apps[scope["query_string"]](scope, receive, send)

    return app
