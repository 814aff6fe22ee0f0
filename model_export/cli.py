"""The `whymask-model` command. Heavy imports wait inside the commands, so that help is quick."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from whymask import __version__, terminal
from whymask.errors import DataError, ModelError
from whymask.options import Options, Refine

log = logging.getLogger(__name__)
app = App(
    name="whymask-model",
    help="Train, export, score and import models.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
Out = Annotated[Path, Parameter(name=["--out", "-o"])]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
LOG_INTERVAL_STEPS = 50


@app.command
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


@app.command
def train(
    recipe: str,
    data: Path,
    /,
    *,
    out: Out,
    exclude: tuple[Path, ...] = (),
    backbone: str | None = None,
    width: float | None = None,
    size: Count | None = None,
    steps: Count | None = None,
    batch: Count | None = None,
    start_from: str | None = None,
) -> None:
    """Train a network. The same command resumes a run that was stopped.

    Example: whymask-model train finetune my-photos -o runs/mine

    Args:
        recipe: A name from `whymask-model recipes`, or a TOML file.
        data: A folder with the photos in one subfolder and their masks in another.
        out: The run's folder, which holds its checkpoint.
        exclude: A folder of test photos, whose copies must stay out of training.
        backbone: A timm model, in place of the recipe's.
        width: Scale the channels after the backbone.
        size: The side of the input.
        steps: The budget, over all phases.
        batch: Images a step, over all processes.
        start_from: The name of a model whose weights to start from.
    """
    from model_export import hardware, recipes, splits
    from model_export.checkpoints import RunState
    from model_export.training import Run
    from whymask.cpus import usable_cpus
    from whymask.datasets import check_pairs, find_pairs, image_files

    network = {"backbone": backbone, "width": width}
    chosen = recipes.load(recipe, network=network, size=size, start_from=start_from)
    pairs = find_pairs(data)
    check_pairs(pairs, usable_cpus())
    excluded = [path for folder in exclude for path in image_files(folder)]
    training, validation = splits.split(pairs, chosen.validation_images, excluded)
    chosen = chosen.scheduled(len(training), steps, batch)
    state = RunState(recipe=chosen, data=data.resolve().name, images=len(training))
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

    if (name is None) == (out is None):
        raise ModelError("Give either --name, for a model in WHYMASK_MODELS, or --out FOLDER.")
    folder = out or Settings().models / str(Options(model=name).model)
    if not replace and any(folder.glob("*")):
        raise ModelError(f"{folder} is not empty. Choose another name, or pass --replace.")
    return folder


@app.command
def export(
    run: Path,
    /,
    *,
    name: str | None = None,
    out: Out | None = None,
    terms: str = "",
    replace: bool = False,
) -> None:
    """Write a run as a model folder. Fails unless ONNX matches PyTorch.

    Example: whymask-model export runs/mine --name mine

    Args:
        run: The folder that `train` wrote.
        name: The model's name in WHYMASK_MODELS.
        out: A folder to write instead, which gives the model its name.
        terms: For the card: what the training data allows.
        replace: Overwrite a model of that name.
    """
    from model_export import exporting

    folder = _destination(name, out, replace)
    exporting.export(run, folder, terms)
    print(folder)


@app.command(name="import")
def import_(
    file: Path,
    /,
    *,
    name: str,
    preset: Literal["u2net", "isnet", "birefnet"] | None = None,
    size: tuple[int, int] | None = None,
    channels: Literal["rgb", "bgr"] | None = None,
    scale: float | None = None,
    mean: tuple[float, float, float] | None = None,
    std: tuple[float, float, float] | None = None,
    output: str | None = None,
    kind: Literal["logits", "probabilities"] | None = None,
    replace: bool = False,
) -> None:
    """Make a model in WHYMASK_MODELS from another project's ONNX file.

    Example: whymask-model import u2net.onnx --preset u2net --name u2net

    Args:
        file: An ONNX file with one float input (batch, 3, height, width).
        name: The model's name.
        preset: The input settings of a known family. Other flags override it.
        size: Width and height, where the graph leaves them open.
        channels: The order of the input's channels; rgb unless set.
        scale: input = (pixel * scale - mean) / std; 1/255 unless set.
        mean: One value for each channel.
        std: One value for each channel.
        output: The name of the output to read; the first unless set.
        kind: What that output holds, where the graph does not show it.
        replace: Overwrite a model of that name.
    """
    from model_export.importing import import_model

    folder = _destination(name, None, replace)
    feed = {"size": size, "channels": channels, "scale": scale, "mean": mean, "std": std}
    import_model(file, folder, preset, output, kind, **feed)
    print(folder)


@app.command
def evaluate(
    sources: list[str],
    /,
    *,
    data: Path,
    out: Out | None = None,
    refine: Refine = "edges",
    every: Count = 1,
    stretch: bool = False,
    record: bool = False,
) -> None:
    """Score models as they are served, or folders of maps.

    Example: whymask-model evaluate whymask-small mine --data DUTS-TE -o scores

    Args:
        sources: Names of models, model folders, or folders of maps named after the photos.
        data: A folder with the photos in one subfolder and their masks in another.
        out: A folder for scores.json and the PR, F and trimap plots.
        refine: As for `whymask mask`.
        every: Score every nth photo only.
        stretch: Spread each map over 0 to 255 first, as some papers do.
        record: Write the scores into each model's card.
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
    # One photo for each core is faster than all cores on each photo.
    catalog = Catalog(settings.model_copy(update={"threads": 1}))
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


def main() -> None:
    terminal.run(app)
