"""`recipes`, `train`, `export` and `resize`."""

import logging
from pathlib import Path
from typing import Any

from whymask.commands import terminal
from whymask.commands.arguments import Commands, count
from whymask_training.commands.places import DATA_HELP, REPLACE_HELP, destination

log = logging.getLogger(__name__)


def recipes() -> None:
    """List the bundled recipes, with their parameters in millions.

    Example: whymask-model recipes
    """
    import torch

    from whymask_training import recipes

    for name in recipes.names():
        recipe = recipes.load(name)
        with torch.device("meta"):
            network = recipe.network.build(recipe.size, pretrained=False)
        millions = sum(parameter.numel() for parameter in network.parameters()) / 1e6
        print(f"{name:<20} {millions:6.2f}M  {recipe.description}")


def train(
    recipe: str,
    data: Path,
    out: Path,
    exclude: list[Path],
    steps: int | None,
    batch: int | None,
    backbone: str | None,
    width: float | None,
    **changes: Any,
) -> None:
    """Train a network.

    The same command resumes a run that was stopped.

    Example: whymask-model train finetune my-photos -o runs/mine
    """
    from whymask.evaluation.datasets import image_files, open_dataset
    from whymask.settings import Settings
    from whymask_training import hardware, history, recipes, splits
    from whymask_training.checkpoints import RunState
    from whymask_training.training import Run

    network = {"backbone": backbone, "width": width}
    chosen = recipes.load(recipe, network=network, **changes)
    pairs = open_dataset(data, Settings())
    excluded = [path for folder in exclude for path in image_files(folder)]
    training, validation = splits.split(pairs, chosen.validation_images, excluded)
    chosen = chosen.scheduled(len(training), steps, batch)
    state = RunState(
        recipe=chosen,
        data=data.resolve().name,
        images=len(training),
        data_sha256=splits.fingerprint(training),
    )
    with hardware.detect() as found, terminal.progress_bar(found.rank == 0) as bar:
        run = Run(out, state, found)
        log.setLevel(logging.ERROR if found.rank else logging.INFO)
        precision = "bf16" if found.bf16 else "fp32"
        text = "Training on %d images (%s, %s), from step %d of %d"
        log.info(text, len(training), found.device, precision, run.state.step, chosen.steps)
        task = bar.add_task("Training", total=chosen.steps, completed=run.state.step)
        for _ in run.train(training, validation):
            bar.advance(task)
        if outcome := history.verdict(run.state):
            log.info(outcome)


def export(run: Path, name: str | None, out: Path | None, terms: str, replace: bool) -> None:
    """Write a run as a model folder. Fails unless ONNX matches PyTorch.

    A matting network's run is added to the model of that name, with --replace.

    Example: whymask-model export runs/mine --name mine
    """
    from whymask_training import exporting

    folder = destination(name, out, replace)
    exporting.export(run, folder, terms)
    print(folder)


def resize(model: str, size: int, name: str, description: str, replace: bool) -> None:
    """Make a model that shares another's weights, and sees photos at another size.

    Example: whymask-model resize mine --size 448 --name mine-fine
    """
    from whymask.models.catalog import model_folder
    from whymask.settings import Settings
    from whymask_training import exporting

    source, folder = model_folder(Settings(), model), destination(name, None, replace)
    exporting.resize(source, folder, size, description)
    print(folder)


def register(program: Commands) -> None:
    program.add(recipes)

    add = program.add(train).add_argument
    add("recipe", help="A name from `whymask-model recipes`, or a TOML file.")
    add("data", type=Path, help=DATA_HELP)
    add("-o", "--out", required=True, type=Path, help="The run's folder, for its checkpoint.")
    add("--exclude", action="append", default=[], type=Path, help="Leave out copies of its photos.")
    add("--backbone", help="A timm model, in place of the recipe's.")
    add("--width", type=float, help="Scale the channels after the backbone.")
    add("--size", type=count, help="The side of the input.")
    add("--steps", type=count, help="The budget, over all phases.")
    add("--batch", type=count, help="Images a step, over all processes.")
    add("--start-from", metavar="MODEL", help="The name of a model whose weights to start from.")

    add = (parser := program.add(export)).add_argument
    add("run", type=Path, help="The folder that `train` wrote.")
    where = parser.add_mutually_exclusive_group(required=True).add_argument
    where("--name", help="The model's name in WHYMASK_MODELS.")
    where("-o", "--out", type=Path, help="Any other folder, which gives the model its name.")
    add("--terms", default="", help="For the card: what the training data allows.")
    add("--replace", action="store_true", help=REPLACE_HELP)

    add = program.add(resize).add_argument
    add("model", help="The name of a model that `export` wrote, or of a bundled one.")
    add("--size", required=True, type=count, help="The side of the new model's input.")
    add("--name", required=True, help="The new model's name in WHYMASK_MODELS.")
    add("--description", default="", help="For the card.")
    add("--replace", action="store_true", help=REPLACE_HELP)
