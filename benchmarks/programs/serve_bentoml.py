"""A BentoML service around scikit-learn, without access logs or metrics."""

import bentoml
import pipelines


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Models:
    def __init__(self):
        self.models = pipelines.load()

    # A plain function would be handed to a thread, which costs more than the prediction.
    @bentoml.api
    async def predict(self, model: str, instances: list) -> dict:
        return self.models[model].answer(instances)
