"""What an audit learns of each photo. It is saved at once, so that a stopped audit resumes."""

import base64
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from whymask.evaluation.auditing import thumbnails
from whymask.evaluation.metrics import LEVELS, SUMMARY_WIDTHS, Measures
from whymask.evaluation.scoring import Record
from whymask.files import write_whole
from whymask.fse.explanation import Explanation, Statistics
from whymask.imaging.geometry import Bytes, Size, fit_within, size_of
from whymask.imaging.photos import Photo
from whymask.outputs import digest

CACHE_FOLDER = ".audit"
GOOD_IOU = 0.8
SURE_CONFIDENCE = 0.95
"""Of the DUTS-TE masks that whymask-small gave less, most were not good."""
T = TypeVar("T", bound=BaseModel)


class Verdict(StrEnum):
    GOOD = "good"
    TOO_MUCH = "too much"
    TOO_LITTLE = "too little"
    WRONG_OBJECT = "wrong object"
    NOTHING = "nothing found"
    SURE = "sure"
    DOUBTFUL = "doubtful"


@dataclass(frozen=True)
class Row:
    """One model on one photo: a line of scores.csv. Without truth, the scores are None."""

    photo: str
    model: str
    iou: float | None
    mae: float | None
    missed: float | None
    extra: float | None
    confidence: float
    verdict: Verdict

    @classmethod
    def of(cls, photo: str, model: str, found: Measures | None, confidence: float) -> "Row":
        if not found:
            verdict = Verdict.SURE if confidence >= SURE_CONFIDENCE else Verdict.DOUBTFUL
            verdict = verdict if confidence else Verdict.NOTHING
            return cls(photo, model, None, None, None, None, confidence, verdict)
        iou, missed, extra = found.iou, found.missed, found.extra
        if iou >= GOOD_IOU:
            verdict = Verdict.GOOD
        elif not confidence:
            verdict = Verdict.NOTHING
        elif iou < min(missed, extra):
            verdict = Verdict.WRONG_OBJECT
        else:
            verdict = Verdict.TOO_MUCH if extra > missed else Verdict.TOO_LITTLE
        return cls(photo, model, iou, found.mae, missed, extra, confidence, verdict)

    @property
    def merit(self) -> float:
        """The lowest comes first in the report."""
        return self.confidence if self.iou is None else self.iou


class Finding(BaseModel):
    stamp: str
    """Of the photo and its truth."""
    confidence: float
    counts: str | None
    """Those of `Measures`, deflated."""
    s_measure: float
    size: Size
    """Of the two pictures."""
    thumbnail: str
    tints: str

    @classmethod
    def of(
        cls, stamp: str, record: Record, photo: Photo, mask: Bytes, truth: Bytes | None
    ) -> "Finding":
        measures = record.measures
        counts = measures and zlib.compress(measures.counts.astype("<u4").tobytes(), 1)
        size = fit_within(size_of(photo.reduced), thumbnails.THUMBNAIL_PIXELS)
        return cls(
            stamp=stamp,
            confidence=record.confidence or 0,
            counts=base64.b64encode(counts).decode() if counts else None,
            s_measure=measures.s_measure if measures else 0,
            size=size,
            thumbnail=thumbnails.picture(photo.reduced),
            tints=thumbnails.tints(mask, truth, size),
        )

    def measures(self) -> Measures | None:
        if not self.counts:
            return None
        counts = np.frombuffer(zlib.decompress(base64.b64decode(self.counts)), "<u4")
        bands = counts.astype(np.int64).reshape(-1, 2, LEVELS)
        return Measures(bands, self.s_measure, SUMMARY_WIDTHS)


class Explained(BaseModel):
    target: str
    fidelity: float
    strength: str
    statistics: Statistics
    sentence: str
    mask: str
    evidence: str
    counterfactual: str

    @classmethod
    def of(cls, why: Explanation) -> "Explained":
        return cls(
            target=str(why.target),
            fidelity=why.fidelity,
            strength=why.scale.strength,
            statistics=why.statistics,
            sentence=why.counterfactual.sentence if why.counterfactual else "",
            mask=thumbnails.picture(why.picture("mask"), quality=75),
            evidence=thumbnails.picture(why.picture("overlay"), 480 * 360, 75),
            counterfactual=thumbnails.picture(why.picture("counterfactual"), 1200 * 480, 70),
        )


class Cache:
    def __init__(self, out: Path) -> None:
        self.folder = out / CACHE_FOLDER

    def _path(self, key: str) -> Path:
        return self.folder / f"{digest(os.fsencode(key))[:32]}.json"

    def get(self, kind: type[T], key: str) -> T | None:
        with suppress(FileNotFoundError, ValidationError):
            return kind.model_validate_json(self._path(key).read_bytes())
        return None

    def put(self, key: str, value: BaseModel) -> None:
        write_whole(self._path(key), value.model_dump_json().encode())


@dataclass
class Cell:
    row: Row
    finding: Finding
    explained: Explained | None = None


Case = list[Cell]
"""One photo, with a cell for each model."""
