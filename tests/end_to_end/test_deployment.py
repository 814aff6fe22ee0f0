"""The compose file's own commands and environment, run as local processes."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import BIN, QUICK, free_port, program, wait_for

ROOT = Path(__file__).parents[2]


def services(*overrides):
    files = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *overrides)]
    command = [program("docker-compose"), *files, "config", "--format=json"]
    return json.loads(subprocess.check_output(command))["services"]


def test_the_dockerfile_passes_its_linter():
    done = subprocess.run([program("hadolint"), ROOT / "docker/Dockerfile"], capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("overrides", [(), ("docker/compose.gpu.yml",)])
def test_only_the_api_is_published_and_only_on_loopback(overrides):
    found = services(*overrides)
    published = {name: [p["host_ip"] for p in s.get("ports", [])] for name, s in found.items()}
    assert published == {"api": ["127.0.0.1"], "worker": [], "redis": []}
    for name in ("api", "worker"):
        assert found[name]["environment"].get("WHYMASK_DEVICE") == ("cuda" if overrides else None)
        assert found[name]["environment"]["WHYMASK_REDIS_URL"]


def test_the_services_work_together_and_pass_their_health_checks(cluster):
    found, api_port = services(), free_port()
    local = {
        "8000": str(api_port),
        "6379": str(redis_port := free_port()),
        "0.0.0.0": "127.0.0.1",
        "//redis:": "//127.0.0.1:",
        "/data": str(cluster.folder),
    }

    def here(text):
        return re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], text)

    def command(name, *arguments):
        return [BIN / name if (BIN / name).exists() else program(name), *map(here, arguments)]

    def healthy(check):
        return not subprocess.run(command(*check), env=cluster.env, capture_output=True).returncode

    del cluster.env["WHYMASK_DEFAULT_MODEL"]
    cluster.spawn(*command(*found["redis"]["command"]), "--bind", "127.0.0.1", port=redis_port)
    for name in ("api", "worker"):
        cluster.env |= {key: here(value) for key, value in found[name]["environment"].items()}
        assert not healthy(found["worker"]["healthcheck"]["test"][1:])
        cluster.spawn(*command(*found[name]["command"]), port=api_port)

    dockerfile = (ROOT / "docker/Dockerfile").read_text()
    api_check = json.loads(dockerfile.partition("    CMD ")[2].splitlines()[0])
    for check in (api_check, *(found[n]["healthcheck"]["test"][1:] for n in ("worker", "redis"))):
        wait_for(lambda check=check: healthy(check))
    server = cluster.client(api_port)
    assert server.mask(output="json").json()["model"] == "whymask-small"
    assert (
        server.ended(server.start(**QUICK | {"window": 56, "stride": 56}))["state"] == "succeeded"
    )
