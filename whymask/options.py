"""What a caller may ask for. Routes, commands, the library and job records share these models."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MODEL_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
TARGET = r"^(all|object|point:[0-9]{1,6},[0-9]{1,6}|box:[0-9]{1,6}(,[0-9]{1,6}){3})$"
COLOUR = r"^#?([0-9a-fA-F]{3}){1,2}$"
HINTS = {
    MODEL_NAME: "use up to 64 letters, digits, dots, dashes and underscores",
    TARGET: "use all, object, point:X,Y or box:X0,Y0,X1,Y1, in whole pixels",
    COLOUR: "use a hex colour such as ffffff",
}

Format = Literal["png", "webp", "jpeg"]
Output = Literal["mask", "cutout", "overlay", "json"]
Refine = Literal["edges", "none", "crf"]
Effort = Literal["standard", "preview", "exact"]
FillName = Literal["conditional", "neighbour", "constant"]
Target = Annotated[str, Field(pattern=TARGET)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    model: Annotated[str, Field(pattern=MODEL_NAME)] | None = None
    """The name of a model. Unset, the default model."""


class MaskOptions(Options):
    output: Output = "mask"
    """A grey mask, the object alone, the mask drawn on the photo, or the object's box."""
    format: Format = "png"
    """The file format of a picture."""
    refine: Refine = "edges"
    """How the mask's outline is fitted to the photo's edges."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """Make the mask binary: object where the probability is above this."""
    background: Annotated[str, Field(pattern=COLOUR)] | None = None
    """A hex colour to put behind a cut-out, such as ffffff."""
    crop: bool = False
    """Crop to the object's box. A picture with no object stays whole."""

    @model_validator(mode="after")
    def _check_background(self) -> Self:
        if self.background and self.output != "cutout":
            raise ValueError("background goes behind a cut-out; set output to cutout")
        if (self.output, self.format, self.background) == ("cutout", "jpeg", None):
            raise ValueError("JPEG has no transparency; set a background, or use png or webp")
        return self


class ExplanationOptions(Options):
    effort: Effort = "standard"
    """A quick look, an estimate that stops once it is accurate, or every window and sample."""
    target: Target = "all"
    """What to explain: all, object, point:X,Y or box:X0,Y0,X1,Y1, in the photo's pixels."""
    window: int = Field(16, ge=4, le=56)
    """The side of the square that each pass replaces, in pixels of a 224-pixel side."""
    context: Annotated[int, Field(ge=6, le=64)] | None = None
    """The side of the square that a fill is drawn from. Unset, the window plus 8."""
    stride: int = Field(2, ge=2, le=56)
    """The distance between windows."""
    samples: int = Field(5, ge=1, le=10)
    """Fills drawn for each window."""
    fill: FillName = "conditional"
    """What replaces a window: a plausible patch, a nearby patch, or the model's mean colour."""
    seed: int = Field(0, ge=0, le=2**32 - 1)
    """The same seed gives the same result."""

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.context is None:
            object.__setattr__(self, "context", self.window + 8)
        elif self.context <= self.window or (self.context - self.window) % 2:
            raise ValueError(
                f"context {self.context} must exceed window {self.window} by an even number, "
                f"as {self.window + 8} does"
            )
        # Its matrices grow with the fourth power of the side.
        if self.fill == "conditional" and (self.window > 32 or self.window + 2 * self.margin > 48):
            raise ValueError("the conditional fill takes a window up to 32 and a context up to 48")
        if self.stride > self.window:
            raise ValueError(f"stride {self.stride} leaves gaps; use {self.window} or less")
        return self

    @property
    def margin(self) -> int:
        """The width of the ring of context round a window."""
        return ((self.context or 0) - self.window) // 2

    @property
    def distinct_samples(self) -> int:
        return 1 if self.fill == "constant" else self.samples


def describe(faults: Iterable[Mapping[str, Any]]) -> str:
    """One sentence for each of pydantic's errors, with the field's name and what to use instead."""
    sentences = []
    for fault in faults:
        hint = HINTS.get(fault.get("ctx", {}).get("pattern", ""))
        text = hint or fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            text = "no such option"
        field = ".".join(map(str, fault["loc"]))
        sentences.append(f"{field}: {text}." if field else f"{text}.")
    return " ".join(sentences)
