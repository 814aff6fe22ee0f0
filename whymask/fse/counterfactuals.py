"""A counterfactual: a few windows replaced together, and what the model then decides."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, WithJsonSchema

from whymask.fse.targets import Area, Point, Target
from whymask.fse.windows import Indices, Windows
from whymask.imaging.geometry import Box, Bytes, Floats, resize, size_of
from whymask.masks.mask import BOX_SCHEMA

MOST_WINDOWS = 8
LEAST_CHANGE = 0.05
"""Of what could change. A smaller change only nudges the outline."""
SURE = 2.0
"""In log-odds: a target that stays this far from the decision, on average, is beyond doubt."""
NOUNS = {
    Area.ALL: "the photo",
    Area.OBJECT: "the object",
    Area.MASK: "your mask",
    Area.MISSED: "the missed part",
    Area.EXTRA: "the extra part",
}


@dataclass(frozen=True)
class Replacement:
    """What the search found. It holds all that the picture needs, so that needs no model."""

    windows: Indices
    fills: Bytes
    """(window, y, x, RGB), on the grid."""
    logits: Floats
    """(y', x'), from a real pass with all of them in place."""


def pasted(picture: Bytes, layout: Windows, windows: Indices, fills: Bytes) -> Bytes:
    """The photo (y, x, RGB), in any frame, with `windows` replaced."""
    changed = picture.copy()
    for window, fill in zip(windows, fills, strict=True):
        x0, y0, x1, y1 = layout.box(window, size_of(picture))
        changed[y0:y1, x0:x1] = resize(fill, (x1 - x0, y1 - y0))
    return changed


class Counterfactual(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    boxes: list[Annotated[Box, WithJsonSchema(BOX_SCHEMA)]]
    """The windows whose replacement changes the decision most, as [x0, y0, x1, y1] in the photo."""
    before: float
    """The share of the target that is in the mask."""
    after: float
    """The same with those windows replaced, from a real pass."""
    sentence: str


def _share_in_mask(logits: Floats, weights: Floats) -> float:
    return float((logits[weights > 0] > 0).mean())


def direction(target: Target, logits: Floats, weights: Floats) -> int:
    """1 to push the target out of the mask, or -1 to pull it in: whichever has more to change."""
    share = _share_in_mask(logits, weights)
    return 1 if share >= 0.5 or (target == Area.ALL and share > 0) else -1


def percentages(before: float, after: float) -> tuple[str, str]:
    """With enough digits to tell them apart."""
    digits = int(0 < abs(after - before) < 0.02)
    return f"{before:.{digits}%}", f"{after:.{digits}%}"


def _sentence(target: Target, count: int, before: float, after: float, left: Floats) -> str:
    """`left` is how far each pixel that could change still is from doing so, in log-odds."""
    replacing = f"Replacing {count} window{'s' * (count > 1)}"
    noun = NOUNS[target] if isinstance(target, Area) else "this place"
    first, second = percentages(before, after)
    if abs(after - before) <= LEAST_CHANGE * (before if after < before else 1 - before):
        if (left < 0).mean() > 2 * LEAST_CHANGE:
            return f"{replacing} moves the mask, which then covers {second} of {noun}."
        verdict = "the model is sure" if left.mean() >= SURE else "its cause is spread more widely"
        return f"No {MOST_WINDOWS} windows change this; {verdict}."
    if isinstance(target, Point) and after in (0, 1):
        change = "brings this point into" if after else "takes this point out of"
        return f"{replacing} {change} the mask."
    return f"{replacing} takes the mask from {first} of {noun} to {second}."


def describe(
    target: Target, weights: Floats, logits: Floats, replaced: Floats, boxes: list[Box]
) -> Counterfactual:
    """`logits` are for the untouched photo, and `replaced` for the one with `boxes` replaced."""
    before, after = _share_in_mask(logits, weights), _share_in_mask(replaced, weights)
    sign = direction(target, logits, weights)
    left = sign * replaced[(weights > 0) & ((logits > 0) == (sign > 0))]
    sentence = _sentence(target, len(boxes), before, after, left)
    return Counterfactual(boxes=boxes, before=before, after=after, sentence=sentence)
