import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

import whymask
from tests.support.models import MEAN, STD, install, onnx_file, redness
from tests.support.photos import BOX, red_box, write_dataset
from whymask import errors
from whymask.fse.options import ExplanationOptions
from whymask.masks.options import MaskOptions

QUICK = {"effort": "preview", "fill": "constant"}


def red(inputs):
    return 2 * inputs[:, 0] - inputs[:, 1] - inputs[:, 2] - 2


@pytest.mark.parametrize(
    ("function", "options"), [(whymask.mask, MaskOptions), (whymask.explain, ExplanationOptions)]
)
def test_every_option_is_a_named_argument_and_others_are_refused(function, options):
    assert set(options.model_fields) < set(inspect.signature(function).parameters)
    with pytest.raises(ValidationError, match="colour"):
        function(red_box(), colour="red")


def test_maskers_with_the_same_settings_load_a_model_once_in_each_process(monkeypatch):
    one, other, third = (whymask.Masker("red", threads=threads) for threads in (1, 1, 2))
    assert one._model(None) is other._model(None) is not third._model(None)
    monkeypatch.setattr("os.getpid", lambda: 0)
    assert whymask.Masker("red", threads=1)._model(None) is not one._model(None)


def test_results_and_errors_are_exported():
    every_error = {name for name, _ in inspect.getmembers(errors, inspect.isclass)}
    assert every_error | {"Masker", "Mask", "Explanation", "Audit"} < set(dir(whymask))
    assert all(callable(getattr(whymask, name)) for name in whymask.__all__)


def test_maskers_have_their_own_model_and_settings(tmp_path):
    install(tmp_path / "own", onnx_file(*redness()))
    own = whymask.Masker("own", "cpu", models_folder=tmp_path, max_megapixels=0.1)
    assert repr(own) == "Masker(model='own', device='cpu')"
    assert own.mask(red_box()).model == "own"
    assert whymask.Masker("bold").mask(red_box(), model="red").model == "red"
    assert whymask.Masker(tmp_path / "own").mask(red_box()).model == "own"
    with pytest.raises(whymask.ImageTooLargeError):
        own.mask(red_box((500, 500)))
    with pytest.raises(whymask.UnknownModelError):
        whymask.Masker("own")


def test_a_function_is_explained_by_an_error_against_an_array():
    truth = np.zeros((150, 200), bool)
    truth[BOX[1] : BOX[3], BOX[0] : 80] = True
    model = whymask.from_function(red, mean=MEAN, std=STD)
    why = whymask.explain(red_box(), model=model, mask=truth, target="extra", **QUICK)
    y, x = np.unravel_index(why.evidence_at_photo_size.argmax(), truth.shape)
    assert 80 < x < BOX[2]
    assert BOX[1] < y < BOX[3]


def test_an_audit_takes_functions_and_never_resumes_on_another(tmp_path):
    write_dataset(tmp_path, 2)

    def ious(function):
        models = {"mine": function, "theirs": "red"}
        folders = tmp_path / "images", tmp_path / "out"
        found = whymask.audit(*folders, truth=tmp_path / "masks", model=models, explain=0)
        assert found.report == Path(tmp_path, "out/report.html")
        return [row.iou for row in found.rows if row.model == "mine"]

    assert min(ious(lambda inputs: red(inputs))) > 0.8
    assert max(ious(lambda inputs: -red(inputs))) < 0.1


def test_the_functions_and_a_mask_can_be_sent_to_other_processes():
    found = whymask.mask(red_box(), model="red")
    assert pickle.loads(pickle.dumps(whymask.mask)) == whymask.mask
    assert pickle.loads(pickle.dumps(found)).encode() == found.encode()


def test_a_saved_explanation_replaces_only_its_own_kind(tmp_path):
    why = whymask.explain(red_box(), model="red", **QUICK)
    (mine := tmp_path / "mask.png").write_bytes(b"mine")
    with pytest.raises(whymask.OverwriteError, match="force=True"):
        why.save(tmp_path)
    assert (list(tmp_path.iterdir()), mine.read_bytes()) == ([mine], b"mine")
    why.save(tmp_path, force=True)
    why.save(tmp_path)
