import os
import subprocess
from pathlib import Path

import pytest

from tests.support.environments import environment

pytestmark = pytest.mark.external

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Most requests name a model that exists, since otherwise they would all end at the same 404.
CONFIGURATION = """
[dictionaries.models]
values = ["houses", "churn", "houses-area"]
[dictionaries.versions]
values = [1]
[dictionaries.aliases]
values = ["live"]

[parameters]
"path.name" = { dictionary = "models", probability = 0.8 }
"path.version" = { dictionary = "versions", probability = 0.8 }
"path.alias" = { dictionary = "aliases", probability = 0.8 }
"query.model" = { dictionary = "models", probability = 0.8 }
"body.model" = { dictionary = "models", probability = 0.8 }
"""


def test_generated_requests_get_no_500_and_no_reply_outside_the_schema(server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    program = environment(Path(__file__).parent / "requirements/schemathesis.txt") / "schemathesis"
    options = "--phases examples,fuzzing --max-examples 10 --seed 1 --request-timeout 60 --no-shrink --no-color"
    done = subprocess.run(
        [program, "run", f"{server.url}/openapi.json", "--checks", CHECKS, *options.split()],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert not [event for event in server.events("request_failed") if event["status"] >= 500]
