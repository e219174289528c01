"""A model as a file to download. A side process writes it, so that a worker imports neither sqlglot nor onnx."""

from flask import Blueprint, Response

from linserve.interop.export import ExportOptions, export
from linserve.interop.export.dialects import DIALECTS
from linserve.server.context import current
from linserve.server.http.bodies import read_fields
from linserve.server.processes.offload import offload
from linserve.store import Store, parse_reference

blueprint = Blueprint("exports", __name__)
# For the console's form.
blueprint.record_once(lambda state: state.app.jinja_env.globals.update(dialects=DIALECTS))

MEDIA_TYPES = {"sql": "application/sql; charset=utf-8", "onnx": "application/octet-stream"}


@blueprint.get("/models/<ref>/export")
def download(ref: str) -> Response:
    """Read access is enough, since an export holds no training rows and nothing that predictions do not reveal."""
    service, reference, options = current(), parse_reference(ref), read_fields(ExportOptions)
    options.check(options.format)
    state = service.store.state(reference.name)
    exact = f"{state.name}@{state.resolve(reference)}"
    with service.threads.reserved(evaluating=True):
        content = offload(service.run_dir, _exported, service.store.location, exact, options)
    headers = {"Content-Disposition": f'attachment; filename="{exact}.{options.format}"'}
    return Response(content, headers=headers, content_type=MEDIA_TYPES[options.format])


def _exported(location: str, ref: str, options: ExportOptions) -> bytes:
    return export(Store(location).load(ref, training_data=False), options)
