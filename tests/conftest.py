import io
import os
from contextlib import closing
from types import SimpleNamespace

import hypothesis
import pytest

from tests.support.models import install, onnx_file, redness
from tests.support.processes import Cluster
from whymask import masker
from whymask.commands import terminal
from whymask.models.catalog import Catalog
from whymask.settings import Settings
from whymask_cli import main

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    install(folder / "red", onnx_file(*redness()))
    install(folder / "bold", onnx_file(*redness(gain=300)))
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_settings(models, tmp_path_factory):
    """No test reads the developer's settings, or touches their store and models."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WHYMASK_")]:
            patch.delenv(name)
        patch.setenv("WHYMASK_MODELS", str(models))
        patch.setenv("WHYMASK_STORE", str(tmp_path_factory.mktemp("store")))
        patch.setenv("WHYMASK_DEVICE", "cpu")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def _fresh_library():
    """The library reads its settings once, and tests change them."""
    vars(masker._default_masker).pop("_catalog", None)
    masker._catalogs.clear()


@pytest.fixture(scope="session")
def catalog(_private_settings):
    return Catalog(Settings(threads=1))


@pytest.fixture
def cluster(tmp_path, models):
    with closing(Cluster(tmp_path, models)) as started:
        yield started


@pytest.fixture(scope="session")
def server(tmp_path_factory, models):
    """`whymask serve` with no Redis, whose default model is `red`."""
    with closing(Cluster(tmp_path_factory.mktemp("server"), models)) as started:
        client = started.serve(max_upload_mb=3, max_megapixels=20)
        client.store = started.store
        yield client


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, caplog):
    """Runs `whymask` in this process, in an empty folder, with the model `red`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHYMASK_DEFAULT_MODEL", "red")
    monkeypatch.setattr(terminal, "_prepare", lambda: None)
    caplog.set_level("INFO", "whymask.evaluation")

    def run(*words, stdin=b"", program=main):
        monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(stdin)))
        caplog.clear()
        status = 0
        try:
            terminal.run(lambda: program.commands()([str(word) for word in words]))
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err="\n".join([*caplog.messages, err]))

    return run
