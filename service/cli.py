"""The `whymask` command. Heavy imports wait inside the commands, so that help is quick."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from whymask import __version__, terminal
from whymask.options import Effort, ExplanationOptions, MaskOptions

app = App(
    name="whymask",
    help="Find the main object in an image, and show why.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
Stream = Annotated[str, Parameter(allow_leading_hyphen=True)]
Out = Annotated[Path, Parameter(name=["--out", "-o"])]


@app.command
def serve(
    *,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8000,
) -> None:
    """Serve the API and the web page. With no WHYMASK_REDIS_URL, run explanations too.

    Example: whymask serve --port 8080
    """
    from service import processes

    processes.serve(host, port)


@app.command
def worker() -> None:
    """Run explanations from the queue.

    Example: WHYMASK_REDIS_URL=redis://localhost:6379 whymask worker
    """
    from service import processes

    processes.work()


@app.command
def mask(
    images: list[Path],
    /,
    *,
    out: Annotated[Stream, Parameter(name=["--out", "-o"])],
    options: Annotated[MaskOptions | None, Parameter(name="*")] = None,
) -> None:
    """Make masks or cut-outs, with no server.

    Example: whymask mask photos -o cutouts --output cutout

    Args:
        images: Files, folders, or - for standard input.
        out: A file for one image, a folder for any number, or - for standard output.
    """
    from service import batches

    failures = batches.mask_all(images, out, options or MaskOptions())
    terminal.fail_with(failures)


@app.command
def explain(
    image: Path,
    /,
    *,
    out: Out,
    options: Annotated[ExplanationOptions | None, Parameter(name="*")] = None,
) -> None:
    """Show what in a photo decides its mask, with no server.

    Example: whymask explain photo.jpg -o why --effort preview

    Args:
        image: A file, or - for standard input.
        out: A folder for the pictures and arrays.npz.
    """
    from service import batches

    batches.explain_one(image, out, options or ExplanationOptions())


@app.command
def compare(
    folder: Path,
    /,
    *,
    model: list[str],
    out: Out,
    truth: Path | None = None,
    effort: Effort = "preview",
) -> None:
    """Put several models' masks and evidence side by side in one report. It resumes.

    Example: whymask compare photos --model whymask-small --model u2net -o report

    Args:
        folder: The photos.
        model: A model's name. Give it once for each model.
        out: A folder for report.html.
        truth: A folder of true masks, named after the photos.
        effort: As for `whymask explain`.
    """
    from service import comparison

    terminal.fail_with(comparison.compare(folder, model, truth, out, effort))


def main() -> None:
    terminal.run(app)
