// What outlives a reload. The address holds what is on show, so that it also works as a link.
// The tab's storage holds the rest: the other photos, earlier explanations and the key.

import { queryText } from "./api.js";
import { isBox, parsePlace } from "./places.js";
import {
  currentPhoto,
  currentRun,
  DEFAULT_FINISH,
  newPhoto,
  newRun,
  set,
  showPhoto,
  state,
  TABS,
} from "./state.js";

const SESSION = `whymask ${location.pathname}`;
const JOB_ID = /\b[0-9a-f]{32}\b/g;
const FINISH_PATTERNS = {
  output: /^(cutout|mask|overlay)$/,
  background: /^(none|blur|picture|[0-9a-f]{6})$/,
  picture: /^\w+$/,
  size: /^(photo|crop|\d+x\d+)$/,
  margin: /^\d+$/,
  shadow: /^true$/,
  format: /^(png|jpeg|webp)$/,
  quality: /^\d+$/,
};

function hashOf(photo) {
  const run = currentRun(photo);
  const finish = Object.entries(state.finish).filter(
    ([name, value]) => value !== DEFAULT_FINISH[name],
  );
  const query = {
    photo: photo.id,
    tab: state.tab !== "result" && state.tab,
    model: state.models,
    ...Object.fromEntries(finish),
    mark: photo.marks.map(({ kind, place }) => `${kind}:${place}`),
    job: run?.jobs,
    place: run?.place && String(run.place),
  };
  return `#${queryText(query)}`;
}

function parseMark(text) {
  const [, kind, shares] = text.match(/^(keep|drop|roi):(.*)$/) ?? [];
  const place = kind && parsePlace(shares);
  return place && isBox(place) === (kind === "roi") ? [{ kind, place }] : [];
}

function showJobs(photo, jobs, place) {
  let run = photo.runs.find((known) => String(known.jobs) === String(jobs));
  if (!run) photo.runs.push((run = newRun({ jobs })));
  run.place = ["object", "all"].includes(place) ? place : parsePlace(place ?? "");
  photo.runId = run.id;
}

/** Shows what the address names. A job's id alone is enough. What makes no sense is left out. */
export function openAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const jobs = location.hash.match(JOB_ID)?.slice(0, 2) ?? [];
  const id = query.get("photo") ?? (jobs[0] && `job-${jobs[0].slice(0, 12)}`);
  if (!id) return showPhoto(state.photoId);
  let photo = state.photos.find((known) => known.id === id);
  if (!photo) state.photos.push((photo = newPhoto({ id })));
  photo.marks = query.getAll("mark").flatMap(parseMark);
  if (jobs.length) showJobs(photo, jobs, query.get("place"));
  const finish = [...query].filter(([name, value]) => FINISH_PATTERNS[name]?.test?.(value));
  const tab = query.has("photo") ? query.get("tab") : "why";
  set({
    tab: Object.hasOwn(TABS, tab) ? tab : "result",
    models: [...new Set(query.getAll("model"))].slice(0, 2),
    finish: { ...DEFAULT_FINISH, ...Object.fromEntries(finish) },
  });
  showPhoto(id);
}

/** A browser that blocks site data throws instead, and a reload then keeps only the address. */
function inSession(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export function restore() {
  Object.assign(state, JSON.parse(inSession((storage) => storage.getItem(SESSION))));
  for (const photo of state.photos) {
    photo.runs = photo.runs.filter(({ jobs }) => jobs.length);
    for (const run of photo.runs) run.starting = false;
    photo.runId = (currentRun(photo) ?? photo.runs.at(-1))?.id ?? null;
  }
  openAddress();
}

export function remember() {
  const { photos, photoId, effort, key } = state;
  inSession((storage) =>
    storage.setItem(SESSION, JSON.stringify({ photos, photoId, effort, key })),
  );
  const photo = currentPhoto();
  const hash = photo ? hashOf(photo) : "";
  if (hash !== location.hash) history.replaceState(null, "", hash || location.pathname);
}
