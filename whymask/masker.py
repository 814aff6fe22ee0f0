"""The library's front door: masks, explanations and audits, with no server."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Never, SupportsIndex
from weakref import WeakValueDictionary

from whymask.errors import OptionError
from whymask.evaluation.auditing import run
from whymask.evaluation.auditing.run import Audit
from whymask.evaluation.truths import read_truth
from whymask.fse import runs
from whymask.fse.explanation import Explanation
from whymask.fse.options import Effort, ExplanationOptions, FillName
from whymask.imaging.photos import Photo, Source
from whymask.masks.mask import Mask
from whymask.masks.options import MaskOptions, Output, Refine
from whymask.masks.prediction import find_mask
from whymask.models.catalog import Catalog
from whymask.models.functions import from_function
from whymask.models.model import Model
from whymask.options import Format, Options
from whymask.settings import Device, Settings

Folder = str | os.PathLike[str]
AnyModel = str | os.PathLike[str] | Model | Callable[..., Any]
"""A name, a model folder's Path, a result of `from_function`, a function or a torch module."""
Numbers = str | Sequence[float]
"""Such as (10, 20), or "10,20" as the command and the API take it."""
_catalogs: WeakValueDictionary[tuple[int, Settings], Catalog] = WeakValueDictionary()
"""By process too: a forked child lacks the threads of its parent's models, and may hang on them."""


def _given(arguments: Mapping[str, Any], options: type[Options]) -> dict[str, Any]:
    """Those that are set and belong to `options`, and the unknown ones, for it to refuse."""
    known = {name: arguments.get(name) for name in options.model_fields}
    if not isinstance(known["model"], str):
        del known["model"]
    return {**{k: v for k, v in known.items() if v is not None}, **arguments.get("unknown", {})}


class Masker:
    """Keeps its models loaded, and may be shared by threads.

    An argument that is not given comes from its `WHYMASK_*` variable. In the methods, an option
    that is None has the default that docs/api.md gives.
    """

    def __init__(
        self,
        model: AnyModel | None = None,
        device: Device | None = None,
        *,
        threads: int | None = None,
        max_megapixels: float | None = None,
        models_folder: Folder | None = None,
    ) -> None:
        settings: dict[str, Any] = {
            "device": device,
            "threads": threads,
            "max_megapixels": max_megapixels,
            "models": models_folder,
        }
        self._settings = {name: value for name, value in settings.items() if value is not None}
        self._default: str | Model | None = None
        if model is not None or self._settings:
            # Mistakes show here. A name is kept as one, so that a new export of it is picked up.
            loaded = self._model(model)
            self._default = model if model is None or isinstance(model, str) else loaded

    def __repr__(self) -> str:
        name = self._default.card.name if isinstance(self._default, Model) else self._default
        settings = self._catalog.settings
        return f"Masker(model={name or settings.default_model!r}, device={settings.device!r})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Lets a pool of processes be given `whymask.mask`. Each then uses its own default."""
        return "_default_masker" if self is _default_masker else super().__reduce_ex__(protocol)

    @cached_property
    def _catalog(self) -> Catalog:
        """Maskers with the same settings share one, and so load each model once."""
        settings = Settings(**self._settings)
        return _catalogs.setdefault((os.getpid(), settings), Catalog(settings))

    def _model(self, model: AnyModel | None) -> Model:
        model = self._default if model is None else model
        if model is None or isinstance(model, str):
            return self._catalog.model(Options(model=model).model)
        if isinstance(model, os.PathLike):
            return self._catalog.model_in(Path(model))
        return model if isinstance(model, Model) else from_function(model)

    def _photo(self, image: Source) -> Photo:
        return Photo(image, self._catalog.settings.max_pixels)

    def mask(
        self,
        image: Source,
        *,
        model: AnyModel | None = None,
        output: Output | None = None,
        format: Format | None = None,
        quality: int | None = None,
        refine: Refine | None = None,
        threshold: float | None = None,
        roi: Numbers | None = None,
        keep: Numbers | Sequence[Numbers] | None = None,
        drop: Numbers | Sequence[Numbers] | None = None,
        crop: bool | None = None,
        size: Numbers | None = None,
        margin: int | str | None = None,
        background: str | None = None,
        background_file: Source | None = None,
        shadow: bool | None = None,
        **unknown: Never,
    ) -> Mask:
        """Find the main object, or the one that `roi`, `keep` and `drop` choose."""
        given = _given(locals(), MaskOptions)
        picture = None if background_file is None else self._photo(background_file)
        options = MaskOptions.complete(given, picture)
        return find_mask(self._photo(image), self._model(model), options)

    def explain(
        self,
        image: Source,
        *,
        model: AnyModel | None = None,
        mask: Source | None = None,
        target: str | None = None,
        effort: Effort | None = None,
        window: int | None = None,
        context: int | None = None,
        stride: int | None = None,
        samples: int | None = None,
        fill: FillName | None = None,
        seed: int | None = None,
        **unknown: Never,
    ) -> Explanation:
        """Find what in the image decides the mask.

        Your own `mask` of the image enables the targets mask, missed and extra.
        """
        options = ExplanationOptions(**_given(locals(), ExplanationOptions))
        photo, limit = self._photo(image), self._catalog.settings.max_pixels
        truth = None if mask is None else read_truth(mask, photo.size, limit)
        return runs.explain(photo, self._model(model), options, mask=truth)

    def audit(
        self,
        folder: Folder,
        out: Folder,
        *,
        truth: Folder | None = None,
        model: AnyModel | list[AnyModel] | dict[str, AnyModel] | None = None,
        explain: int = 5,
        effort: Effort | None = None,
        fill: FillName | None = None,
        seed: int | None = None,
        force: bool = False,
    ) -> Audit:
        """Write report.html and scores.csv for the photos in `folder`, and explain the worst.

        Several models come as a list, or as a dict whose keys name them in the report.
        """
        given = {"model": None, "effort": effort, "fill": fill, "seed": seed}
        options = ExplanationOptions(**_given(given, ExplanationOptions))
        if isinstance(model, dict):
            models = {name: self._model(each) for name, each in model.items()}
        else:
            loaded = [self._model(m) for m in (model if isinstance(model, list) else [model])]
            if len(models := {each.card.name: each for each in loaded}) < len(loaded):
                raise OptionError("Two models have the same name. Give a dict that names them.")
        masks, settings = Path(truth) if truth else None, self._catalog.settings
        return run.audit(Path(folder), masks, Path(out), models, settings, options, explain, force)


_default_masker = Masker()
mask, explain, audit = _default_masker.mask, _default_masker.explain, _default_masker.audit
