// The tab Why: starting explanations, choosing among them, and choosing what they are asked about.

import { answerOf, ownPlace } from "../answers.js";
import { fileName } from "../downloads.js";
import { cancel, explain, isOpen, JOBS, watch } from "../jobs.js";
import { h } from "../lib/dom.js";
import { barePhoto } from "../masks.js";
import { isListed, labelOf, shownModels } from "../models.js";
import { currentRun, set, state } from "../state.js";
import { answerPane, subjectOf } from "./answer.js";
import { button, checkbox, choice, hint, select, working } from "./controls.js";
import { modelChoice } from "./models.js";
import { layer, stage, veilOf } from "./stage.js";

const EFFORTS = { preview: "Quick", standard: "Standard", exact: "Exact" };
const EFFORT_HINTS = {
  preview: "A rougher map, sooner.",
  standard: "Goes on until the map is close to the exact one.",
  exact: "Tries every square. Without a GPU that can take hours.",
};
const METHOD =
  "The model looks at the photo again and again, each time with one small square painted over. " +
  "The squares that change its mind are its reasons.";

/** The photo, until there is a job to show. */
function invitation(photo, run) {
  const bare = barePhoto(photo);
  const start = button("Explain", () => explain(photo, shownModels()), { class: "primary" });
  const invite = h(
    "div.invitation",
    {},
    h("h3", {}, "Why this object?"),
    h("p", {}, METHOD),
    start,
  );
  const veil = run ? working("Sending the photo…") : veilOf(bare, "Opening the photo…") || invite;
  const layers = [bare.value && layer(bare.value, "The photo")];
  return h("section.pane", {}, stage({ size: bare.value?.size, layers, veil }));
}

function question(photo, run, answers, isBusy) {
  const { place } = answers[0];
  const areas = [
    ["object", "The object"],
    ["all", "The whole photo"],
  ];
  const models = answers.map(({ job }) => job.model).filter(isListed);
  const isOwn = answers.every(({ job, target }) => target === job.target);
  const own = ownPlace(answers[0].job);
  return h(
    "div.group",
    {},
    choice("Ask about", areas, place, (place) => set({ place }, run)),
    hint("Or choose a point or drag a box on the map."),
    h(
      "div.touch-only",
      {},
      checkbox("Draw a box", state.boxing, (boxing) => set({ boxing })),
    ),
    !isOwn &&
      h(
        "div.row",
        {},
        button("Look closer", () => explain(photo, models, place), {
          off: isBusy || !models.length,
          title: "A new explanation of just this. You can come back to the present one",
        }),
        !areas.some(([area]) => area === own) &&
          button("Back to the first place", () => set({ place: null }, run)),
      ),
  );
}

function titleOf(run, index) {
  const jobs = run.jobs.flatMap((id) => watch(id).value?.job ?? []);
  if (!jobs.length) return `${index + 1}`;
  const subject = subjectOf(ownPlace(jobs[0])).replace("this", "a");
  return `${index + 1}. ${jobs.map(({ model }) => labelOf(model)).join(" and ")}, on ${subject}`;
}

function history(photo) {
  const options = photo.runs.map((run, index) => [run.id, titleOf(run, index)]);
  return h(
    "div.group",
    {},
    select("Explanation", options, photo.runId, (runId) => set({ runId }, photo)),
  );
}

/** `job` is the one on show, if any. A target that needs a mask cannot be asked from here. */
function starter(photo, open, job) {
  const own = job && ownPlace(job);
  const again = () =>
    explain(photo, shownModels(), Array.isArray(own) || own === "all" ? own : null);
  return h(
    "div.group",
    {},
    choice("Effort", Object.entries(EFFORTS), state.effort, (effort) => set({ effort })),
    hint(EFFORT_HINTS[state.effort]),
    photo.runs.length > 0 &&
      h(
        "div.row",
        {},
        button("Explain again", again, { off: open.length > 0 }),
        open.length > 0 && button("Cancel", () => open.forEach(cancel)),
      ),
    photo.marks.length > 0 &&
      hint("Explanations are of the model's own choice, without your fixes."),
  );
}

export function whyTab(photo) {
  const run = currentRun(photo);
  const answers = run?.jobs.map((id) => answerOf(id, run)) ?? [];
  const [known, open] = [answers.filter(({ job }) => job), photo.runs.filter(isOpen)];
  const requests = known
    .filter(({ map }) => map?.value)
    .map(({ mapJob, target }) => ({
      path: `${JOBS}/${mapJob.id}/overlay.png`,
      query: { target },
      saveAs: fileName(photo, [mapJob.model, "evidence"]),
    }));
  const starts = shownModels().map((model) => ({
    path: JOBS,
    query: { model, effort: state.effort },
    photo,
  }));
  return {
    panes: answers.length
      ? answers.map((answer) => answerPane(photo, run, answer))
      : [invitation(photo, run)],
    controls: [
      photo.runs.length > 1 && history(photo),
      known.length > 0 && question(photo, run, known, open.length > 0),
      starter(photo, open, known[0]?.job),
      modelChoice(),
    ],
    requests: run ? requests : starts,
  };
}
