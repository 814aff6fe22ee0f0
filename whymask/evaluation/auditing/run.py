"""An audit from start to end: select, score, order, explain, report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whymask.commands import terminal
from whymask.errors import DataError, OptionError, PassError
from whymask.evaluation.auditing import report
from whymask.evaluation.auditing.findings import Cache, Case, Cell, Explained, Finding, Row
from whymask.evaluation.auditing.selection import Selection, select
from whymask.evaluation.datasets import UNUSABLE, Pair, Unpaired
from whymask.evaluation.scoring import Record, recipe_of, score, served
from whymask.fse.explanation import Explanation
from whymask.fse.options import ExplanationOptions
from whymask.fse.runs import explain
from whymask.fse.targets import Area
from whymask.imaging.geometry import Bytes
from whymask.imaging.photos import Photo
from whymask.masks.options import MaskOptions
from whymask.models.model import Model
from whymask.outputs import OutputFolder, file_digest, stamp
from whymask.settings import Settings

REPORT_FILE, SCORES_FILE = "report.html", "scores.csv"
LEAST_ERROR = 0.1
"""A smaller share of missed or extra pixels is a rim round the object, which has no one cause."""


@dataclass(frozen=True)
class Audit:
    report: Path
    rows: list[Row]
    """The worst photo first, with a row for each model."""
    left_out: list[str]
    """A line for each file or folder that could not be used."""
    passed_over: list[str]
    """A line for each that was not taken for a photo."""

    def __repr__(self) -> str:
        return f"<Audit {self.report}: {len(self.rows)} rows, {len(self.left_out)} left out>"


def _files(pair: Pair | Unpaired) -> list[Path]:
    return [pair.image, pair.truth] if isinstance(pair, Pair) else [pair.image]


def _find(
    chosen: Selection, models: Mapping[str, Model], cache: Cache, threads: int
) -> dict[tuple[str, str], Finding]:
    """By photo and model. Only what the cache lacks is scored."""
    recipes = {name: recipe_of(model, MaskOptions()) for name, model in models.items()}
    findings, stamps = {}, {}
    lacking: dict[tuple[str, ...], list[Pair | Unpaired]] = {}
    for pair in chosen.pairs:
        try:
            stamps[pair.name] = " ".join(map(stamp, _files(pair)))
        except OSError as error:
            chosen.left_out.append(terminal.sentence(error))
            continue
        for name, recipe in recipes.items():
            saved = cache.get(Finding, f"{recipe} {pair.name}")
            if saved and saved.stamp == stamps[pair.name]:
                findings[pair.name, name] = saved
        if names := tuple(name for name in models if (pair.name, name) not in findings):
            lacking.setdefault(names, []).append(pair)

    def keep(record: Record, photo: Photo, mask: Bytes, truth: Bytes | None) -> None:
        finding = Finding.of(stamps[record.photo], record, photo, mask, truth)
        cache.put(f"{recipes[record.model]} {record.photo}", finding)
        findings[record.photo, record.model] = finding

    with terminal.progress_bar(bool(lacking)) as bar:
        task = bar.add_task("Masks", total=sum(len(n) * len(p) for n, p in lacking.items()))
        for names, pairs in lacking.items():
            predictors = {name: served(models[name]) for name in names}
            for _ in score(pairs, predictors, threads, keep, chosen.left_out):
                bar.advance(task)
    return findings


def _cases(
    photos: Sequence[str], models: Sequence[str], findings: Mapping[tuple[str, str], Finding]
) -> list[Case]:
    """The photo on which any model does worst comes first."""

    def cell(photo: str, model: str) -> Cell:
        found = findings[photo, model]
        return Cell(Row.of(photo, model, found.measures(), found.confidence), found)

    whole = (photo for photo in photos if all((photo, model) in findings for model in models))
    cases = [[cell(photo, model) for model in models] for photo in whole]
    return sorted(cases, key=lambda case: min(cell.row.merit for cell in case))


def _explain(
    pair: Pair | Unpaired, row: Row, model: Model, options: ExplanationOptions
) -> Explanation:
    """Unless the options name a target, it is the larger error, or else the object."""
    photo, truth = pair.read()
    share, error = max((row.missed or 0, Area.MISSED), (row.extra or 0, Area.EXTRA))
    if options.target is None and share >= LEAST_ERROR:
        # A thin error may cover no pixel of the network's coarse output.
        with suppress(OptionError):
            return explain(photo, model, options.model_copy(update={"target": error}), mask=truth)
    return explain(photo, model, options, mask=truth)


def audit(
    folder: Path,
    truth: Path | None,
    out: Path,
    models: Mapping[str, Model],
    settings: Settings,
    options: ExplanationOptions,
    worst: int | None,
    force: bool = False,
) -> Audit:
    """Write the report and the scores into `out`, with the `worst` photos explained, or all."""
    if worst is not None and worst < 0:
        raise OptionError(f"explain is a number of photos, so use 0 or more, not {worst}.")
    if not models:
        raise OptionError("An audit needs at least one model.")
    chosen = select(folder, truth, settings.max_pixels)
    results, cache = OutputFolder(out, force, chosen.inputs), Cache(out)
    results.check(REPORT_FILE, SCORES_FILE)
    pairs = {pair.name: pair for pair in chosen.pairs}
    cases = _cases(list(pairs), list(models), _find(chosen, models, cache, settings.threads))
    chosen.left_out.sort()
    if not cases:
        raise DataError("\n  ".join([f"{folder} holds no photo to audit.", *chosen.left_out]))
    rows = [cell.row for case in cases for cell in case]
    results.write(SCORES_FILE, report.scores_csv(rows))

    def write_report() -> None:
        title = folder.resolve().name
        results.write(REPORT_FILE, report.render(title, cases, chosen, options))

    if cells := [cell for case in cases[:worst] for cell in case]:
        write_report()  # It can be read while the explanations run.
    with terminal.progress_bar(bool(cells)) as bar:
        for cell in bar.track(cells, description="Explanations"):
            pair, model = pairs[cell.row.photo], models[cell.row.model]
            try:
                key = recipe_of(model, options, *map(file_digest, _files(pair)))
                saved = cache.get(Explained, key)
                cell.explained = saved or Explained.of(_explain(pair, cell.row, model, options))
            except (*UNUSABLE, PassError) as error:
                chosen.left_out.append(f"{pair}: It could not be explained. {error}")
                continue
            if not saved:
                cache.put(key, cell.explained)
    write_report()
    return Audit(out / REPORT_FILE, rows, chosen.left_out, chosen.passed_over)
