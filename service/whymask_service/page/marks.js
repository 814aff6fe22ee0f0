// Corrections to a mask: points to keep and to drop, and a box round the object.

import { inPixels } from "./places.js";
import { notify, set } from "./state.js";

const MAX_POINTS = 16;
/** Points nearer than this share of the photo are on the same place. */
const SAME = 0.01;

const change = (photo, marks) => set({ marks, undo: [...photo.undo, photo.marks] }, photo);

/** Whether the two marks cannot both hold. */
function clash(first, second) {
  const [keep, drop, roi] = ["keep", "drop", "roi"].map((kind) =>
    [first, second].find((mark) => mark.kind === kind),
  );
  if (first.kind === second.kind) return Boolean(roi);
  if (!keep) return false;
  if (drop) return keep.place.every((share, axis) => Math.abs(share - drop.place[axis]) < SAME);
  return keep.place.some((share, axis) => share < roi.place[axis] || share > roi.place[axis + 2]);
}

/** The newest mark replaces those that it contradicts. */
export function addMark(photo, kind, place) {
  if (photo.marks.filter((mark) => mark.kind === kind).length >= MAX_POINTS) {
    return notify(`A photo takes up to ${MAX_POINTS} points to ${kind}. Undo one, or draw a box.`);
  }
  const added = { kind, place };
  change(photo, [...photo.marks.filter((mark) => !clash(mark, added)), added]);
}

export const clearMarks = (photo) => change(photo, []);
export const canUndo = ({ marks, undo }) => undo.length + marks.length > 0;

/** Marks that came with a link have no history, and go one by one. */
export function undoMark(photo) {
  const { marks, undo } = photo;
  set({ marks: undo.at(-1) ?? marks.slice(0, -1), undo: undo.slice(0, -1) }, photo);
}

/** The API's `keep`, `drop` and `roi`, for a photo of this size. */
export function promptsOf(marks, size) {
  const prompts = {};
  for (const { kind, place } of marks) (prompts[kind] ??= []).push(String(inPixels(place, size)));
  return prompts;
}
