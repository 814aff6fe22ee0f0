"""The one scoring loop, for evaluation, validation and audits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from whymask.errors import DataError
from whymask.evaluation.datasets import UNUSABLE, Pair, Unpaired, by_name, image_files, refuse
from whymask.evaluation.metrics import SUMMARY_WIDTHS, Measures, measure
from whymask.imaging.geometry import Bytes, resize
from whymask.imaging.photos import Photo
from whymask.masks.mask import Mask
from whymask.masks.options import MaskOptions
from whymask.masks.prediction import find_mask
from whymask.models.model import Model
from whymask.options import Options
from whymask.outputs import digest

Predictor = Callable[[str, Photo], Mask | Bytes]
"""From a photo's name and the photo to its mask, or to any map (y, x) from 0 to 255."""


@dataclass(frozen=True)
class Record:
    """One model's result on one photo."""

    photo: str
    model: str
    measures: Measures | None
    """None without truth."""
    confidence: float | None
    """None for a bare map."""


Inspector = Callable[[Record, Photo, Bytes, Bytes | None], None]
"""Sees a record with its photo, mask and truth, in the thread that made it."""


def recipe_of(model: Model, options: Options, *more: str) -> str:
    """A digest of all but the photo that decides a result, by which runs know what is done."""
    card = model.card.model_dump_json(exclude={"scores"})
    chosen = options.model_dump_json(exclude={"model"})
    return digest(" ".join([version("whymask"), model.fingerprint, card, chosen, *more]).encode())


def served(model: Model, options: MaskOptions | None = None) -> Predictor:
    """The model through the serving code, so that a score is that of what callers get."""
    chosen = options or MaskOptions()
    return lambda _, photo: find_mask(photo, model, chosen)


def saved_maps(folder: Path, pairs: Sequence[Pair]) -> Predictor:
    """Maps that any tool wrote, as they were saved."""
    maps = by_name(folder, image_files(folder), {pair.name for pair in pairs})
    refuse([f"{pair.image}: no map in {folder}" for pair in pairs if pair.name not in maps])
    limit = max(pair.max_pixels for pair in pairs)

    def read(name: str, _: Photo) -> Bytes:
        try:
            return np.asarray(Photo(maps[name], limit).full.convert("L"))
        except UNUSABLE as error:
            raise DataError(f"Its map {maps[name]} cannot be read. {error}") from error

    return read


def stretched(predict: Predictor) -> Predictor:
    """Each map spread over 0 to 255, as some papers do before they score it."""

    def stretch(name: str, photo: Photo) -> Bytes:
        values = _values(predict(name, photo), photo)
        if values.min() == values.max():
            return values
        return np.asarray(cv2.normalize(values, values.copy(), 0, 255, cv2.NORM_MINMAX), np.uint8)

    return stretch


def _values(found: Mask | Bytes, photo: Photo) -> Bytes:
    return found.values if isinstance(found, Mask) else resize(found, photo.size)


def score(
    pairs: Sequence[Pair | Unpaired],
    predictors: Mapping[str, Predictor],
    threads: int = 1,
    inspect: Inspector | None = None,
    faults: list[str] | None = None,
    trimap_widths: tuple[int, ...] = SUMMARY_WIDTHS,
) -> Iterator[Record]:
    """A record for each photo and predictor, in order. Each photo is decoded once.

    A file that cannot be used is an error, or gets a line in `faults` if that is given.
    With one thread, the predictors run in the caller's.
    """

    def records_of(pair: Pair | Unpaired) -> list[Record]:
        records = []
        try:
            photo, truth = pair.read()
            for model, predict in predictors.items():
                values = _values(found := predict(pair.name, photo), photo)
                measures = None if truth is None else measure(values, truth, trimap_widths)
                confidence = found.summary().confidence if isinstance(found, Mask) else None
                records.append((Record(pair.name, model, measures, confidence), values))
        except UNUSABLE as error:
            if faults is None:
                raise DataError(f"{pair}: {error}") from error
            faults.append(f"{pair}: {error}")
            return []
        if inspect:
            for record, values in records:
                inspect(record, photo, values, truth)
        return [record for record, _ in records]

    with ThreadPoolExecutor(threads) as pool:
        for records in (pool.map if threads > 1 else map)(records_of, pairs):
            yield from records
