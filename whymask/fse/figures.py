"""Figures: three titled panels in a row, for the evidence and for the counterfactual."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from whymask.fse import pictures
from whymask.fse.baselines import Baseline
from whymask.fse.counterfactuals import Counterfactual, Replacement, pasted, percentages
from whymask.fse.pictures import Scale
from whymask.fse.targets import Target
from whymask.imaging.geometry import Bytes, Floats, Size, resize
from whymask.masks.refinement import refine

PANEL, NARROWEST_COLUMN, GAP, LINE, BAR, TEXT = 360, 260, 16, 30, 360, 15


def mask(photo: Bytes, logits: Floats) -> Bytes:
    return refine(logits, photo, "edges")


def overlay(photo: Bytes, values: Floats, scale: Scale, weights: Floats) -> Bytes:
    return pictures.outlined(pictures.on_photo(values, photo, scale.limit), weights)


def _panel_size(photo: Size) -> Size:
    width, height = (max(1, round(side * PANEL / max(photo))) for side in photo)
    return width, height


def _sheet(panels: Mapping[str, Bytes], room: int) -> Image.Image:
    """`room` pixels are left under the panels."""
    height, width = next(iter(panels.values())).shape[:2]
    column = max(width, NARROWEST_COLUMN) + GAP
    sheet = Image.new("RGB", (len(panels) * column + GAP, LINE + height + GAP + room), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(TEXT)
    for index, (title, panel) in enumerate(panels.items()):
        draw.text((GAP + index * column, LINE // 2), title, "black", font, "lm")
        sheet.paste(Image.fromarray(panel), (GAP + index * column, LINE))
    return sheet


def _draw_colour_bar(sheet: Image.Image, limit: float, caption: str) -> None:
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(TEXT)
    left, top = (sheet.width - BAR) // 2, sheet.height - 2 * LINE
    ramp = np.linspace(-1, 1, BAR, dtype=np.float32)[None]
    sheet.paste(Image.fromarray(pictures.diverging(ramp, (BAR, GAP), 1)), (left, top))
    draw.rectangle((left, top, left + BAR, top + GAP), outline="grey")
    middle = top + GAP // 2
    draw.text((left - 8, middle), f"speaks against  {-limit:.2g}", "black", font, "rm")
    draw.text((left + BAR + 8, middle), f"{limit:+.2g}  speaks for", "black", font, "lm")
    draw.text((sheet.width // 2, middle + LINE), caption, "black", font, "mm")


def evidence(baseline: Baseline, target: Target, values: Floats, fidelity: float) -> Bytes:
    size, weights, scale = _panel_size(baseline.size), baseline.weights(target), Scale.of(values)
    photo = resize(baseline.photo, size)
    panels = {
        "Photo": photo,
        "Mask": pictures.outlined(resize(mask(baseline.photo, baseline.logits), size), weights),
        f"Evidence for {target}": overlay(photo, values, scale, weights),
    }
    trust = f"Fidelity {fidelity:.2f}"
    if target != baseline.target:
        trust = f"Fidelity at least {fidelity:.2f}" if fidelity > 0 else "Only a rough first guess"
    caption = f"Change in the target's log-odds: {scale.strength}. {trust}"
    _draw_colour_bar(sheet := _sheet(panels, 2 * LINE), scale.limit, caption)
    return np.asarray(sheet)


def counterfactual(baseline: Baseline, found: Replacement, told: Counterfactual) -> Bytes:
    size, weights = _panel_size(baseline.size), baseline.weights()
    changed = pasted(baseline.photo, baseline.windows, found.windows, found.fills)
    boxes = [baseline.windows.box(window, size) for window in found.windows]
    before, after = mask(baseline.photo, baseline.logits), mask(changed, found.logits)
    first, second = percentages(told.before, told.after)
    panels = {
        "Photo, with windows replaced": pictures.boxed(resize(changed, size), boxes),
        f"Mask before: {first} of the target": pictures.outlined(resize(before, size), weights),
        f"Mask after: {second}": pictures.outlined(resize(after, size), weights),
    }
    return np.asarray(_sheet(panels, 0))
