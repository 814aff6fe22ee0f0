// One job's pane: how it stands, the counterfactual, and the map of the evidence.

import { fidelityOf } from "../answers.js";
import { fileName } from "../downloads.js";
import { hasEnded } from "../jobs.js";
import { h } from "../lib/dom.js";
import { barePhoto } from "../masks.js";
import { isListed, labelOf } from "../models.js";
import { isBox } from "../places.js";
import { set, state } from "../state.js";
import { downloadLink, failure, hint, working } from "./controls.js";
import { picking } from "./picking.js";
import { layer, marker, stage, veilOf, zoomButton } from "./stage.js";

const SUBJECTS = {
  object: "the object",
  all: "the whole photo",
  mask: "your mask",
  missed: "what the model missed",
  extra: "what the model wrongly took in",
};
const CLAIMS = {
  object: "the outlined area is the object",
  all: "a typical pixel is part of the object",
};
const WINDOW = "A window is a small square of the photo, which is replaced by painting it over.";
const PANELS = "From the left: the changed photo, the mask before, and the mask after.";
const ENDINGS = { succeeded: "Done.", canceled: "Canceled.", failed: "Failed." };
const STRENGTHS = {
  faint: "The effects are faint: no one place matters much.",
  moderate: "The effects are moderate: a single place can shift its opinion.",
  strong: "The effects are strong: a single place can sway it.",
};

export function subjectOf(place) {
  if (!Array.isArray(place)) return SUBJECTS[place];
  return isBox(place) ? "this box" : "this point";
}

const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.ceil(seconds / 60)} min`;

function standing({ job, lost, stalled }) {
  if (lost) return "The server does not answer. Trying again…";
  if (hasEnded(job)) return ENDINGS[job.state];
  if (job.state === "queued") return "Waiting for its turn…";
  return stalled ? "No progress for a while. The server may be busy." : "Working…";
}

function progress(watched) {
  const { job, lost, stalled } = watched;
  const isMoving = job.state === "running" && !lost && !stalled;
  return h(
    "div.progress",
    { class: job.state === "succeeded" && "quiet" },
    h("p.status", { role: "status" }, standing(watched)),
    !hasEnded(job) && h("progress", { "aria-label": "Progress", value: job.progress }),
    isMoving && job.eta_s > 0 && h("p.time-left", {}, `Up to ${duration(job.eta_s)} left`),
  );
}

function counterfactualFigure({ sentence, picture }) {
  const [url, alt] = [picture.value?.url, "The changed photo and the two masks. Opens larger"];
  return h(
    "figure.counterfactual",
    {},
    h("figcaption", {}, h("p.sentence", {}, sentence), hint(WINDOW), hint(PANELS)),
    url
      ? h("a", { key: url, href: url, target: "_blank" }, h("img", { src: url, alt }))
      : veilOf(picture, "Drawing…"),
  );
}

/** What stands in for a counterfactual that is not there, or not yet. */
function meanwhile({ job, target, map, sharper, sharpening }) {
  const problem = job.error ?? sharper?.value?.job?.error;
  if (problem) return h("p.problem", { role: "alert" }, problem);
  if (sharper?.error) return failure(sharper);
  if (sharper?.value?.lost) return working(standing(sharper.value));
  if (sharpening) return working("The map is a first answer. Sharpening it…");
  if (!hasEnded(job)) return hint(`Looking for windows that change the model's mind. ${WINDOW}`);
  if (target === job.target) return hint("Explain again to find the places that decide it.");
  return hint(map && "The map is a first answer. Look closer for a better one.");
}

/** It keeps its height, so that the map below does not move under the pointer. */
function lead(answer) {
  const { watched, counterfactual } = answer;
  return h(
    "div.lead",
    { class: !counterfactual && "waiting" },
    progress(watched.value),
    counterfactual ? counterfactualFigure(counterfactual) : meanwhile(answer),
  );
}

function mapVeil({ job, map, watched }) {
  if (map) return !map.value && veilOf(map, "Drawing the map…");
  if (hasEnded(job)) return h("p.remark", {}, "It ended before there was a map.");
  return !watched.value.lost && working("No map yet…");
}

function mapStage(photo, run, answer) {
  const { job, map, place } = answer;
  const [shown, bare] = [map?.value, barePhoto(photo).value];
  const picture = shown
    ? layer(shown, `The evidence for ${subjectOf(place)}`)
    : bare && layer(bare, "The photo");
  return stage({
    size: [job.width, job.height],
    layers: [picture, Array.isArray(place) && marker(place, "asked")],
    veil: mapVeil(answer),
    picker: picking("The evidence.", (place) => set({ place }, run), state.boxing),
  });
}

/** For any target but its job's own, the likeness is a low bound. */
function caution(likeness, isOwn) {
  if (likeness <= 0) return "This map is only a rough first guess.";
  const share = `${isOwn ? "about" : "at least"} ${likeness}%`;
  return likeness < 100 && `This map is an estimate, and ${share} like the exact one.`;
}

function legend({ map, mapJob, place, target }) {
  const claim = CLAIMS[place] ?? `${subjectOf(place)} is part of the object`;
  const strength = STRENGTHS[map.value.headers.get("Whymask-Strength")];
  return [
    h(
      "div.scale",
      {},
      h("span.against", {}, "Against"),
      h("span.colours", {}),
      h("span.for", {}, "For"),
    ),
    h(
      "p",
      {},
      `Red places make the model surer that ${claim}; blue ones, less sure. `,
      h("span.strength", {}, strength),
    ),
    hint(caution(Math.round(fidelityOf(map) * 100), target === mapJob.target)),
  ];
}

export function answerPane(photo, run, answer) {
  const { id, watched, job, map, place } = answer;
  if (!job) {
    const words = watched.value?.lost ? standing(watched.value) : "Opening the explanation…";
    return h("section.pane", {}, watched.error ? failure(watched) : working(words));
  }
  const label = labelOf(job.model);
  const name = fileName(photo, [job.model, "evidence"]);
  const bar = [
    h("div.legend", {}, map?.value && legend(answer)),
    zoomButton(),
    downloadLink("Download", map?.value?.url, name),
  ];
  return h(
    "section.pane.answer",
    { key: id, "aria-label": label },
    h("h3", {}, `The ${label} model, on `, h("span.subject", {}, subjectOf(place))),
    !isListed(job.model) && h("p.caveat", {}, `This server no longer has the model ${job.model}.`),
    lead(answer),
    h("div.evidence", {}, mapStage(photo, run, answer), h("div.bar", {}, bar)),
  );
}
