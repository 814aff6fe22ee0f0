"""Recipes: a network and how to train it, as TOML files. docs/training.md lists the fields."""

import math
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from whymask.errors import DataError
from whymask.masks.options import Refine
from whymask.models.preprocessing import Preprocessing
from whymask.options import describe
from whymask_training.losses import Term
from whymask_training.networks import NetworkSpec
from whymask_training.networks.senet import SENetSpec

FOLDER = Path(__file__).parent


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Augment(Table):
    crop: float = Field(1.0, gt=0, le=1)
    """The least share of each side that a random crop keeps."""
    shrink: float = Field(1.0, gt=0, le=1)
    """The least scale to which half of the examples are shrunk."""
    colour: float = Field(0.0, ge=0, lt=1)
    """The largest relative change of brightness, contrast and saturation."""
    empty_share: float = Field(0.0, ge=0, lt=1)
    """The share of examples that are object-free, so that empty scenes get empty masks."""
    close_ups: float = Field(0.0, ge=0, le=1)
    """The share that are cropped to the object, so that one that fills the frame is found."""
    far_views: float = Field(0.0, ge=0, le=1)
    """The share whose background is mirrored outwards, so that small objects are found."""
    fittings: float = Field(0.0, ge=0, le=1)
    """The share whose object gets drawn wheels, rails and cables."""
    prompted: float = Field(0.0, ge=0, le=1)
    """The share with prompts, most with a pasted second object, for a network that takes them."""


class Composites(Table):
    """What a matting network learns from."""

    scenes: PositiveInt
    real_share: float = Field(ge=0, le=1)
    """Of the scenes, those that are the photos and masks as they are."""
    coarse_model: str
    """The model whose logits are to be corrected. It needs a recipe."""
    coarse_sizes: list[PositiveInt] = Field(min_length=1)
    """It sees each scene at one of these."""


class Phase(Table):
    """A stretch of training with one optimiser: a warm-up, then falling rates."""

    steps: int = Field(0, ge=0)
    epochs: NonNegativeFloat = 0
    batch: PositiveInt
    """Images a step, over all processes."""
    size: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    """The side of the training images, if not the recipe's. Several take turns, a step each."""
    output_weights: list[NonNegativeFloat] = []
    optimiser: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    rate: PositiveFloat
    backbone_rate: NonNegativeFloat
    layer_decay: float = Field(1.0, gt=0, le=1)
    """Each transformer block learns at this share of the rate of the one above it."""
    frozen_blocks: int = Field(0, ge=0)
    weight_decay: NonNegativeFloat = 0.02
    clip_norm: NonNegativeFloat = 1.0
    warmup_steps: PositiveInt = 60
    final_rate_share: float = Field(0.0, ge=0, le=1)
    drop_at: float | None = Field(None, gt=0, lt=1)
    """The share of the phase after which rates drop to their final share. Unset, they slide."""
    averaged: float = Field(0.0, ge=0, le=1)
    """The phase ends with the mean of the weights over this last share of its steps."""

    @property
    def averaged_steps(self) -> int:
        return round(self.averaged * self.steps)

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if bool(self.steps) == bool(self.epochs):
            raise ValueError("give either steps or epochs")
        return self


class Recipe(Table):
    description: str
    network: NetworkSpec
    start_from: str | None = None
    """The name of a model whose weights replace the pretrained backbone's."""
    average_with: str | None = None
    """Another model of the same descent. The run then starts from the mean of the two."""
    size: int = Field(ge=16)
    """The side of the exported model's square input."""
    refine: Refine = "edges"
    """The exported model's default."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)
    loss: list[Term] = Field(min_length=1)
    output_weights: list[NonNegativeFloat] = Field([1.0], min_length=1)
    augment: Augment = Augment()
    favour_intricate: bool = False
    """Whether photos come up in proportion to their object's outline over its area."""
    composites: Composites | None = None
    phases: list[Phase] = Field(min_length=1)
    validation_images: PositiveInt = 300
    """Held out from the training folder, up to a tenth of it."""
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _check_matting(self) -> Self:
        if len({self.network.kind == "matting", bool(self.composites), "alpha" in self.loss}) > 1:
            raise ValueError("a matting network, composites and the loss alpha go together")
        return self

    @property
    def steps(self) -> int:
        return sum(phase.steps for phase in self.phases)

    @property
    def takes_prompts(self) -> bool:
        return isinstance(self.network, SENetSpec) and self.network.prompts

    def sizes(self, phase: Phase) -> list[int]:
        return phase.size if isinstance(phase.size, list) else [phase.size or self.size]

    def preprocessing(self, size: int) -> Preprocessing:
        return Preprocessing(size=(size, size), mean=self.mean, std=self.std)

    def scheduled(self, images: int, steps: int | None = None, batch: int | None = None) -> Self:
        """With each phase's length in steps. `steps` is shared among them in proportion."""
        phases = [phase.model_copy(update={"batch": batch or phase.batch}) for phase in self.phases]
        lengths = [p.steps or math.ceil(p.epochs * images / p.batch) for p in phases]
        scale = steps / sum(lengths) if steps else 1
        for phase, length in zip(phases, lengths, strict=True):
            phase.steps, phase.epochs = max(1, round(length * scale)), 0
            phase.warmup_steps = min(phase.warmup_steps, math.ceil(phase.steps / 5))
        return self.model_copy(update={"phases": phases})


def names() -> list[str]:
    found = (path.stem for path in FOLDER.glob("*.toml"))
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(4), name))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge; any other value, a list of phases included, replaces the old one."""
    return base | {
        key: _merged(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
        if value is not None
    }


def _fields(name: str) -> dict[str, Any]:
    path = FOLDER / f"{name}.toml" if name in names() else Path(name)
    if not path.is_file():
        raise DataError(f"No recipe {name!r}. Give a TOML file or one of: {', '.join(names())}.")
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise DataError(f"{path} is not TOML in UTF-8: {error}") from error
    if (parent := fields.pop("extends", None)) is None:
        return fields
    if parent not in names():
        raise DataError(f"{path} extends {parent!r}. Use one of: {', '.join(names())}.")
    return _merged(_fields(parent), fields)


def load(name: str, **changes: Any) -> Recipe:
    """A bundled recipe by name, or any recipe by its path. `changes` of None are ignored."""
    try:
        return Recipe.model_validate(_merged(_fields(name), changes))
    except ValidationError as error:
        raise DataError(f"The recipe {name} is invalid. {describe(error.errors())}") from error
