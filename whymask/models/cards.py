"""A model is a folder: ONNX graphs, and `card.json`, which says how to feed and read them."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from whymask.errors import ModelError
from whymask.files import write_whole
from whymask.models.preprocessing import Preprocessing
from whymask.options import MODEL_NAME, describe

BUNDLED = Path(__file__).parent / "bundled"
CARD_FILE = "card.json"
FORMAT = 2

Role = Literal["main", "weights", "gradients", "sketch", "prompted", "matting", "glance"]
Kind = Literal["logits", "probabilities"]
EXPLAINING: tuple[Role, ...] = ("main", "weights", "gradients", "sketch")


class Output(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    kind: Kind


class Graph(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    file: str = Field(pattern=MODEL_NAME)
    sha256: str
    model: str | None = Field(None, pattern=MODEL_NAME)
    """Another model, whose folder holds the file: one beside this one, or a bundled one."""


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT
    name: str = Field(pattern=MODEL_NAME)
    description: str = ""
    input: Preprocessing
    output: Output
    graphs: dict[Role, Graph] = {}
    """Any of them may take the model's weights as inputs, under their own names."""
    patch: PositiveInt | None = None
    """For sketches: the side of the transformer's patches, in the input's pixels."""
    glance: Preprocessing | None = None
    """The input of the graph of that role."""
    refine: Literal["none", "edges", "crf", "matte"] = "edges"
    """What masks get unless a caller chooses."""
    training_data: str = ""
    terms: str = ""
    """What the training data and the pretrained weights allow."""
    scores: dict[str, dict[str, float]] = {}
    """By data set, then by metric."""
    recipe: dict[str, Any] | None = None
    """How it was trained. Only models with a recipe can be fine-tuned."""

    def graph(self, role: Role) -> Graph:
        """The main graph holds the weights, unless the card gives that role to another."""
        if role == "weights" and role not in self.graphs:
            role = "main"
        if role not in self.graphs:
            raise ModelError(f"The card of the model {self.name!r} lists no {role} graph.")
        return self.graphs[role]

    @property
    def sha256(self) -> str:
        """Of the file that holds the weights."""
        return self.graph("weights").sha256

    @property
    def can_sketch(self) -> bool:
        return bool(self.patch) and self.graphs.keys() >= {"gradients", "sketch"}

    @property
    def fingerprint(self) -> str:
        """Of all in the model that affects an explanation. Names and scores do not."""
        graphs = {role: self.graphs[role].sha256 for role in EXPLAINING if role in self.graphs}
        # Fields at their defaults are left out, so that adding one changes no fingerprint.
        fields = self.model_dump(include={"input", "output", "patch"}, exclude_defaults=True)
        return checksum(json.dumps(fields | graphs, sort_keys=True).encode())

    def write(self, folder: Path) -> None:
        text = self.model_dump_json(indent=2, exclude_none=True)
        write_whole(folder / CARD_FILE, f"{text}\n".encode())


def checksum(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Its files had fixed names, and their checksums stood under `sha256` and `sketch`."""
    graphs = {"main": {"file": "model.onnx", "sha256": fields.pop("sha256", None)}}
    match fields.pop("sketch", None):
        case {"patch": patch, "sha256": dict(checksums)}:
            fields["patch"] = patch
            for role, file in (("gradients", "slopes.onnx"), ("sketch", "sketch.onnx")):
                graphs[role] = {"file": file, "sha256": checksums.get(file)}
    return fields | {"format_version": FORMAT, "graphs": graphs}


def read_card(folder: Path) -> Card:
    where = f"The card of the model {folder.name!r}"
    try:
        fields = json.loads((folder / CARD_FILE).read_bytes())
        found = fields.get("format_version") if isinstance(fields, dict) else FORMAT
        if found not in (1, FORMAT):
            raise ModelError(f"{where} has format_version {found!r}; this release reads 1 and 2.")
        card = Card.model_validate(_from_format_1(fields) if found == 1 else fields)
    except OSError as error:
        raise ModelError(f"{where} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        raise ModelError(f"{where} is invalid. {describe(error.errors())}") from error
    except ValueError as error:
        raise ModelError(f"{where} is not JSON: {error}.") from error
    card.graph("main")
    return card


def read_graph(folder: Path, card: Card, role: Role = "weights") -> bytes:
    graph = card.graph(role)
    if graph.model:
        # The checksum decides, since a user's model may have taken the name of a bundled one.
        for root in (folder.absolute().parent, BUNDLED):
            with suppress(OSError):
                stored = (root / graph.model / graph.file).read_bytes()
                if checksum(stored) == graph.sha256:
                    return stored
        raise ModelError(
            f"The model {folder.name!r} shares the {graph.file} of {graph.model!r}, which is "
            "missing or has changed. Keep the two folders side by side, as they were exported."
        )
    where = f"The {graph.file} of the model {folder.name!r}"
    try:
        stored = (folder / graph.file).read_bytes()
    except OSError as error:
        raise ModelError(f"{where} cannot be read: {error.strerror}.") from error
    if checksum(stored) != graph.sha256:
        raise ModelError(f"{where} does not match its card's checksum. Export or import it again.")
    return stored


def _own_files(card: Card) -> set[str]:
    return {graph.file for graph in card.graphs.values() if not graph.model}


def write_model(folder: Path, card: Card, graphs: Mapping[Role, bytes]) -> None:
    """Store `graphs`, add them to those that `card` lists, and write it."""
    replaced: set[str] = set()
    with suppress(ModelError):
        replaced = _own_files(read_card(folder))
    for role, stored in graphs.items():
        file = "model.onnx" if role == "main" else f"{role}.onnx"
        write_whole(folder / file, stored)
        card.graphs[role] = Graph(file=file, sha256=checksum(stored))
    card.write(folder)
    for file in replaced - _own_files(card):
        (folder / file).unlink(missing_ok=True)
