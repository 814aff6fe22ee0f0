import pytest
from PIL import Image

from whymask.errors import DeviceError
from whymask.fse.passes import PassRunner
from whymask.imaging.photos import Photo
from whymask.models.model import Model
from whymask.runtime.devices import Reference
from whymask_cli import checkups
from whymask_cli.doctor import doctor


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(checkups, "TIMING_S", 0.01)
    monkeypatch.setattr(checkups, "WINDOWS", 3)


def test_it_names_the_device_and_checks_and_times_the_default_model(capsys):
    doctor(None)
    lines = {line[:12].strip(): line[12:] for line in capsys.readouterr().out.splitlines()}
    assert lines["Why"] == "WHYMASK_DEVICE is cpu"
    assert lines["Model"] == "whymask-small: masks in int8, passes in fp32"
    assert {"Lone masks", "Refined", "Latency", "Passes", "Sketches", "Speed"} < lines.keys()


def test_a_demanded_gpu_that_does_not_work_is_an_error(monkeypatch):
    monkeypatch.setenv("WHYMASK_DEVICE", "cuda")
    with pytest.raises(DeviceError, match="no GPU works"):
        doctor("red")


@pytest.mark.parametrize("subject", ["Lone masks", "Refined", "Passes"])
def test_wrong_results_are_an_error(monkeypatch, capsys, subject):
    logits, baseline, find_mask = Model.logits, PassRunner.logits, checkups.find_mask

    def emptied(photo, model, options):
        return find_mask(
            photo if isinstance(model.runtime, Reference) else Photo(Image.new("RGB", photo.size)),
            model,
            options,
        )

    def shifted(model, inputs):
        return logits(model, inputs) + (not isinstance(model.runtime, Reference))

    if subject == "Passes":
        monkeypatch.setattr(PassRunner, "logits", lambda passes: baseline(passes) + 0.01)
    elif subject == "Refined":
        monkeypatch.setattr(checkups, "find_mask", emptied)
    else:
        monkeypatch.setattr(Model, "logits", lambda model, inputs, _=False: shifted(model, inputs))
    with pytest.raises(SystemExit, match="results differ"):
        doctor("red")
    lines = capsys.readouterr().out.splitlines()
    wrong = {line[:12].strip() for line in lines if line.endswith("WRONG")}
    assert wrong == {subject} | ({"Refined"} if subject == "Lone masks" else set())
