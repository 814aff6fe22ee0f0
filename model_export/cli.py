"""The `whymask-model` command. Heavy imports wait inside the commands, so that help is quick."""

import logging
from pathlib import Path
from typing import Any

from whymask import terminal
from whymask.arguments import Commands, add_options, count
from whymask.errors import DataError, ModelError
from whymask.options import MaskOptions, Options, Refine

log = logging.getLogger(__name__)
LOG_INTERVAL_STEPS = 50


def recipes() -> None:
    """List the bundled recipes, with their parameters in millions.

    Example: whymask-model recipes
    """
    import torch

    from model_export import recipes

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
    from model_export import hardware, recipes, splits
    from model_export.checkpoints import RunState
    from model_export.training import Run
    from whymask.cpus import usable_cpus
    from whymask.datasets import check_pairs, find_pairs, image_files

    network = {"backbone": backbone, "width": width}
    chosen = recipes.load(recipe, network=network, **changes)
    pairs = find_pairs(data)
    check_pairs(pairs, usable_cpus())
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
        task, losses = bar.add_task("Training", total=chosen.steps, completed=run.state.step), []
        for loss in run.train(training, validation):
            bar.advance(task)
            losses.append(loss)
            if run.state.step % LOG_INTERVAL_STEPS == 0:
                log.info("Step %d: loss %.3f", run.state.step, sum(losses) / len(losses))
                losses.clear()


def _destination(name: str | None, out: Path | None, replace: bool) -> Path:
    from whymask.settings import Settings

    folder = out or Settings().models / str(Options(model=name).model)
    if not replace and any(folder.glob("*")):
        raise ModelError(f"{folder} is not empty. Choose another name, or pass --replace.")
    return folder


def export(run: Path, name: str | None, out: Path | None, terms: str, replace: bool) -> None:
    """Write a run as a model folder. Fails unless ONNX matches PyTorch.

    Example: whymask-model export runs/mine --name mine
    """
    from model_export import exporting

    folder = _destination(name, out, replace)
    exporting.export(run, folder, terms)
    print(folder)


def import_(file: Path, name: str, replace: bool, **settings: Any) -> None:
    """Make a model in WHYMASK_MODELS from another project's ONNX file.

    Example: whymask-model import u2net.onnx --preset u2net --name u2net
    """
    from model_export.importing import import_model

    folder = _destination(name, None, replace)
    import_model(file, folder, **settings)
    print(folder)


def evaluate(
    sources: list[str],
    data: Path,
    out: Path | None,
    every: int,
    stretch: bool,
    record: bool,
    refine: Refine = "edges",
) -> None:
    """Score models as they are served, or folders of maps.

    Example: whymask-model evaluate whymask-small mine --data DUTS-TE -o scores
    """
    import rich

    from model_export import evaluation, reports
    from whymask.cards import CARD_FILE
    from whymask.catalog import Catalog
    from whymask.datasets import check_pairs, find_pairs
    from whymask.metrics import Scores
    from whymask.settings import Settings

    if record and (stretch or refine != "edges"):
        raise DataError("Cards hold scores as served. Leave out --stretch and --refine.")
    settings, pairs = Settings(), find_pairs(data)[::every]
    check_pairs(pairs, settings.threads)
    catalog = Catalog(settings)
    maps = [s for s in sources if Path(s).is_dir() and not Path(s, CARD_FILE).exists()]
    models = {s: catalog.by_name_or_folder(s) for s in sources if s not in maps}
    predictors = {s: evaluation.served(model, refine) for s, model in models.items()}
    predictors |= {s: evaluation.saved_maps(Path(s), pairs) for s in maps}
    results = {source: Scores() for source in sources}
    with terminal.progress_bar() as bar:
        for source, scores in results.items():
            measured = evaluation.measure_all(predictors[source], pairs, stretch, settings.threads)
            for terms in bar.track(measured, len(pairs), description=source):
                scores.add(terms)
    rich.print(reports.table(results))
    for source, model in models.items() if record else ():
        model.card.scores[data.resolve().name] = results[source].summary()
        model.card.write(model.folder)
    if out:
        reports.write(results, out)


def commands() -> Commands:
    program = Commands("whymask-model", "Train, export, score and import models.")
    data = "A folder with the photos in one subfolder and their masks in another."
    replace = "Overwrite a model of that name."

    program.add(recipes)

    add = program.add(train).add_argument
    add("recipe", help="A name from `whymask-model recipes`, or a TOML file.")
    add("data", type=Path, help=data)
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
    add("--replace", action="store_true", help=replace)

    add = program.add(import_).add_argument
    add("file", type=Path, help="An ONNX file with one float input (batch, 3, height, width).")
    add("--name", required=True, help="The model's name.")
    add("--preset", choices=("u2net", "isnet", "birefnet"), help="Other flags override it.")
    add("--size", nargs=2, type=count, metavar=("W", "H"), help="Where the graph leaves it open.")
    add("--channels", choices=("rgb", "bgr"), help="The input's order. Default: rgb.")
    add("--scale", type=float, help="input = (pixel * scale - mean) / std. Default: 1/255.")
    add("--mean", nargs=3, type=float, help="One value for each channel.")
    add("--std", nargs=3, type=float, help="One value for each channel.")
    add("--output", help="The name of the output to read. Default: the first.")
    add("--kind", choices=("logits", "probabilities"), help="Where the graph does not show it.")
    add("--replace", action="store_true", help=replace)

    add = (parser := program.add(evaluate)).add_argument
    add("sources", nargs="+", help="Model names, model folders, or folders of maps.")
    add("--data", required=True, type=Path, help=data)
    add("-o", "--out", type=Path, help="A folder for scores.json and the PR, F and trimap plots.")
    add("--every", default=1, type=count, metavar="N", help="Score every Nth photo only.")
    add("--stretch", action="store_true", help="Spread each map over 0 to 255, as some papers do.")
    add("--record", action="store_true", help="Write the scores into each model's card.")
    add_options(parser, MaskOptions, "refine")
    return program


def main() -> None:
    terminal.run(commands())
