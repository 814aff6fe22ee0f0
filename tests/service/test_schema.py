"""Schemathesis finds no server error, and no reply that departs from the OpenAPI schema."""

import subprocess

import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.support.photos import red_box, saved
from tests.support.processes import BIN, QUICK

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_generated_requests(cluster):
    server = cluster.serve()
    job = server.start(**QUICK)
    server.ended(job)
    config = f'[parameters]\n"path.id" = "{job.rpartition("/")[2]}"\n'
    (cluster.folder / "schemathesis.toml").write_text(config)
    command = [
        *(
            BIN / "schemathesis",
            "run",
            f"{server.url}/openapi.json",
            "--seed=1",
            "--max-examples=8",
        ),
        *("--phases=coverage,fuzzing", f"--checks={','.join(check.__name__ for check in CHECKS)}"),
    ]
    done = subprocess.run(command, cwd=cluster.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("path", "query"),
    [("/v1/masks", {}), ("/v1/masks", {"output": "json"}), ("/v1/explanations", QUICK)],
)
def test_replies_to_a_real_photo(server, path, query):
    operation = schemathesis.openapi.from_url(f"{server.url}/openapi.json")[path]["POST"]
    case = operation.Case(query=query, body=saved(red_box()), media_type="application/octet-stream")
    assert case.call_and_validate(checks=CHECKS).status_code in (200, 202)
