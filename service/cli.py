"""The `whymask` command. Heavy imports wait inside the commands, so that help is quick."""

from pathlib import Path
from typing import Any

from whymask import terminal
from whymask.arguments import Commands, add_options
from whymask.options import ExplanationOptions, MaskOptions


def serve(host: str, port: int) -> None:
    """Serve the API and the web page.

    With no WHYMASK_REDIS_URL, it runs the explanations too.

    Example: whymask serve --port 8080
    """
    from service import processes

    processes.serve(host, port)


def worker() -> None:
    """Run explanations from the queue.

    Example: WHYMASK_REDIS_URL=redis://localhost:6379 whymask worker
    """
    from service import processes

    processes.work()


def mask(images: list[Path], out: str, **options: Any) -> None:
    """Make masks or cut-outs, with no server.

    Example: whymask mask photos -o cutouts --output cutout
    """
    from service import batches

    terminal.fail_with(batches.mask_all(images, out, MaskOptions(**options)))


def explain(image: Path, out: Path, **options: Any) -> None:
    """Show what in a photo decides its mask, with no server.

    Example: whymask explain photo.jpg -o why --effort preview
    """
    from service import batches

    batches.explain_one(image, out, ExplanationOptions(**options))


def compare(folder: Path, models: list[str], truth: Path | None, out: Path, **options: Any) -> None:
    """Put several models' masks and evidence side by side in one report.

    The same command resumes a run that was stopped.

    Example: whymask compare photos --model whymask-small --model u2net -o report
    """
    from service import comparison

    terminal.fail_with(
        comparison.compare(folder, models, truth, out, ExplanationOptions(**options))
    )


def commands() -> Commands:
    program = Commands("whymask", "Find the main object in an image, and show why.")

    add = program.add(serve).add_argument
    add("--host", default="127.0.0.1", help="Default: %(default)s.")
    add(
        "--port",
        default=8000,
        type=int,
        choices=range(2**16),
        metavar="PORT",
        help="Default: 8000.",
    )

    program.add(worker)

    add = (parser := program.add(mask)).add_argument
    add("images", nargs="+", type=Path, help="Files, folders, or - for standard input.")
    add("-o", "--out", required=True, help="A folder, a file, or - for standard output.")
    add_options(parser, MaskOptions)

    add = (parser := program.add(explain)).add_argument
    add("image", type=Path, help="A file, or - for standard input.")
    add("-o", "--out", required=True, type=Path, help="A folder for the pictures and arrays.")
    add_options(parser, ExplanationOptions)

    add = (parser := program.add(compare)).add_argument
    add("folder", type=Path, help="The photos.")
    add("--model", dest="models", action="append", required=True, help="Give it for each model.")
    add("--truth", type=Path, help="A folder of true masks, named after the photos.")
    add("-o", "--out", required=True, type=Path, help="A folder for report.html.")
    add_options(parser, ExplanationOptions, "effort", "fill", "seed")
    return program


def main() -> None:
    terminal.run(commands())
