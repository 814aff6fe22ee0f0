"""A job as its caller sees it."""

from typing import Literal

from pydantic import ConfigDict

from whymask.fse.counterfactuals import Counterfactual
from whymask.fse.explanation import Statistics
from whymask.fse.options import ExplanationOptions
from whymask.fse.pictures import Scale
from whymask_worker.records import Request, Result

State = Literal["queued", "running", "succeeded", "failed", "canceled"]


class Progress(ExplanationOptions):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    id: str
    state: State
    progress: float
    """From 0 to 1. A job that is accurate enough early jumps to 1."""
    passes: int
    """Forward passes so far."""
    sketches: int
    """Sketches of passes so far, which only some models can make."""
    eta_s: float | None
    """Seconds left at the present pace. A job may end early, or need more rounds."""
    fidelity: float | None
    """An estimate of the evidence map's correlation with the exact one."""
    statistics: Statistics | None
    scale: Scale | None
    counterfactual: Counterfactual | None
    """It comes last."""
    error: str | None
    width: int
    height: int
    has_mask: bool
    """Whether the caller sent a mask, which the targets mask, missed and extra need."""

    @classmethod
    def of(
        cls,
        request: Request,
        state: State,
        result: Result,
        share: float,
        eta_s: float | None,
        error: str | None,
    ) -> "Progress":
        target = result.target or request.target or request.options.target
        return cls(
            **dict(request.options) | dict(result) | {"target": target},
            id=request.id,
            state=state,
            progress=share,
            eta_s=eta_s,
            error=error,
            width=request.size[0],
            height=request.size[1],
            has_mask=request.has_mask,
        )

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")
