// The tab Fix: telling the model which object is meant.

import { h } from "../lib/dom.js";
import { addMark, canUndo, clearMarks, undoMark } from "../marks.js";
import { barePhoto, maskPicture } from "../masks.js";
import { labelOf, modelList, shownModels } from "../models.js";
import { isBox } from "../places.js";
import { set, state } from "../state.js";
import { button, choice, hint } from "./controls.js";
import { icon } from "./icons.js";
import { modelChoice } from "./models.js";
import { picking } from "./picking.js";
import { summary } from "./result.js";
import { layer, marker, stage, veilOf, zoomButton } from "./stage.js";

const MASK = { query: { output: "mask" }, picture: null };
const TOOLS = {
  keep: {
    label: "Keep",
    symbol: "plus",
    help: "Click the thing that you want. Click another to add it.",
  },
  drop: { label: "Drop", symbol: "minus", help: "Click a thing to take it out." },
  roi: { label: "Box", symbol: "box", help: "Drag a box round the thing that you want." },
};

function pick(photo, place) {
  if (isBox(place)) addMark(photo, "roi", place);
  else if (state.tool !== "roi") addMark(photo, state.tool, place);
}

/** What is kept is drawn in full, over a faint copy of the whole photo. */
function fixStage(photo, mask) {
  const bare = barePhoto(photo);
  if (!bare.value) return stage({ veil: veilOf(bare, "Opening the photo…") });
  const kept = mask.value && { class: "kept", style: { "mask-image": `url("${mask.value.url}")` } };
  return stage({
    size: bare.value.size,
    layers: [
      layer(bare.value, "The photo", { class: kept && "left-out" }),
      kept && layer(bare.value, "What is kept", kept),
      ...photo.marks.map(({ kind, place }) => marker(place, kind)),
    ],
    veil: veilOf(mask, "Finding the object…"),
    picker: picking("The photo to mark.", (place) => pick(photo, place), state.tool === "roi"),
  });
}

function tools(photo) {
  const options = Object.entries(TOOLS).map(([kind, { label, symbol }]) => [
    kind,
    h("span", {}, icon(symbol), label),
  ]);
  const untrained = modelList().value.filter(
    ({ name, prompts }) => !prompts && shownModels().includes(name),
  );
  return h(
    "div.group",
    {},
    choice("Tool", options, state.tool, (tool) => set({ tool })),
    h("p", {}, TOOLS[state.tool].help),
    h(
      "div.row",
      {},
      button("Undo", () => undoMark(photo), { symbol: "undo", off: !canUndo(photo) }),
      button("Clear", () => clearMarks(photo), { off: !photo.marks.length }),
    ),
    hint("The faint parts are left out."),
    untrained.map(({ name }) =>
      hint(`${labelOf(name)} was not trained on marks, so it may not part things that touch.`),
    ),
  );
}

export function fixTab(photo) {
  const models = shownModels();
  const panes = models.map((model) => {
    const mask = maskPicture(photo, model, MASK, "fix");
    const done = button("Done", () => set({ tab: "result" }), { class: "primary" });
    return h(
      "section.pane",
      { "aria-label": labelOf(model) },
      models.length > 1 && h("h3", {}, labelOf(model)),
      fixStage(photo, mask),
      h("div.bar", {}, summary(mask), zoomButton(), done),
    );
  });
  return { panes, controls: [tools(photo), modelChoice()] };
}
