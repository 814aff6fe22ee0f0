"""A run's checkpoint: one safetensors file, replaced atomically, that holds no pickled object."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from whymask.errors import DataError
from whymask_training.recipes import Recipe

FILE = "checkpoint.safetensors"
FORMAT = "1"


def _restricted(fields: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """`fields`, without the keys that `known` lacks, at any depth of tables."""
    return {
        key: _restricted(value, known[key]) if isinstance(value, dict) and known[key] else value
        for key, value in fields.items()
        if key in known
    }


class RunState(BaseModel):
    recipe: Recipe
    data: str
    """The name of the training folder."""
    terms: str = ""
    """Those of the model that the run started from."""
    images: int
    data_sha256: str = ""
    """Of the training photos and their masks."""
    step: int = 0
    """Finished steps, over all phases."""
    validation: dict[str, float] = {}
    starting_scores: dict[str, float] = {}
    """On the validation photos, of the model that the run started from."""

    def continued_by(self, wanted: "RunState") -> "RunState":
        """This state under the recipe of `wanted`, which may differ in phases not yet begun."""
        starts = accumulate((phase.steps for phase in self.recipe.phases[:-1]), initial=0)
        begun = sum(start < self.step for start in starts)
        # A checkpoint from before a recipe had a field goes on without what that field asks for.
        known = self.recipe.model_dump(exclude_unset=True)
        recipe = Recipe.model_validate(_restricted(wanted.recipe.model_dump(), known))
        old, new = (
            one.model_dump(exclude={"description"})
            | {"phases": one.phases[:begun], "photos or masks": state.data_sha256}
            for one, state in ((self.recipe, self), (recipe, wanted))
        )
        if changed := [key for key in old if old[key] != new[key]]:
            raise DataError(
                f"The folder holds a run that differs in: {', '.join(changed)}. "
                "Repeat its command to resume it, or choose another folder."
            )
        return self.model_copy(update={"recipe": recipe})


@dataclass
class Checkpoint:
    state: RunState
    weights: dict[str, Tensor]
    optimiser: dict[str, Tensor]
    """Keyed by "parameter name/slot"."""

    def save(self, run: Path) -> None:
        groups = {"weights": self.weights, "optimiser": self.optimiser}
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        partial = run / f"{FILE}.partial"
        save_file(tensors, partial, {"format": FORMAT, "state": self.state.model_dump_json()})
        partial.replace(run / FILE)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"weights": {}, "optimiser": {}}
        try:
            with safe_open(run / FILE, "pt") as file:
                metadata = file.metadata() or {}
                if (found := metadata.get("format")) != FORMAT:
                    raise DataError(
                        f"{run / FILE} has format {found}; this release reads {FORMAT}."
                    )
                for key in file.offset_keys():
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key)
        except (OSError, SafetensorError) as error:
            raise DataError(f"{run} holds no readable checkpoint: {error}") from error
        return cls(RunState.model_validate_json(metadata["state"]), **groups)
