// The names of downloads, and the download of all photos in one file.

import { orderOf } from "./finish.js";
import { zip } from "./lib/zip.js";
import { requestMask } from "./masks.js";
import { notify, set, state } from "./state.js";

/** Time for the browser to start saving a file, after which its address is freed. */
const SAVING_MS = 60_000;

export function fileName(photo, parts, format = "png") {
  const stem = photo.name.replace(/\.\w+$/, "").replace(/[\\/:*?"<>|\p{Cc}]/gu, "_");
  return `${[stem, ...parts].join("-")}.${format === "jpeg" ? "jpg" : format}`;
}

/** The model is named where there are two `models` to tell apart. */
export function resultName(photo, model, models, { query }) {
  return fileName(photo, [...(models.length > 1 ? [model] : []), query.output], query.format);
}

/** Many file systems ignore case, and would unpack one file over another. */
function unusedName(wanted, files) {
  const taken = new Set(files.map(({ name }) => name.toLowerCase()));
  for (let number = 1; ; number++) {
    const name = number > 1 ? wanted.replace(/\.\w+$/, `-${number}$&`) : wanted;
    if (!taken.has(name.toLowerCase())) return name;
  }
}

export function save(blob, download) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
}

async function pack(photos, models, order, signal) {
  const [files, failures] = [[], []];
  for (const [index, photo] of photos.entries()) {
    try {
      for (const model of models) {
        const { blob } = await requestMask(photo, model, order, signal);
        files.push({ name: unusedName(resultName(photo, model, models, order), files), blob });
      }
    } catch (error) {
      if (signal.aborted) return;
      failures.push(`${photo.name} was left out. ${error.message}`);
    }
    set({ done: index + 1 }, state.packing);
  }
  if (files.length) save(await zip(files), "whymask.zip");
  notify(failures.join("\n"));
}

export async function downloadAll(models) {
  const [photos, stopper] = [state.photos, new AbortController()];
  set({ packing: { done: 0, total: photos.length, stop: () => stopper.abort() }, notice: null });
  await pack([...photos], models, orderOf(state.finish), stopper.signal).catch((error) => {
    if (!stopper.signal.aborted) notify(`Nothing was downloaded. ${error.message}`);
  });
  set({ packing: null });
}
