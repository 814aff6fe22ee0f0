// Pictures from POST /v1/masks.

import { call, json, picture } from "./api.js";
import { resource } from "./lib/resources.js";
import { promptsOf } from "./marks.js";
import { shelved } from "./shelf.js";
import { readable, sourceOf } from "./sources.js";

export const MASKS = "v1/masks";
/** An overlay of an empty mask is the photo alone. */
const BARE = { output: "overlay", threshold: 1, format: "jpeg" };
const THUMBNAIL = { output: "cutout", size: "128x128", margin: "6%" };

/** Each photo's size in pixels, as the server reads it. */
const sizes = new WeakMap();
let lastThumbnail = Promise.resolve();

export const fileOf = async (photo) => readable((await sourceOf(photo)).file);

export async function sizeOf(photo, signal) {
  if (!sizes.has(photo)) {
    const files = { file: await fileOf(photo) };
    const { width, height } = await json(MASKS, { query: { output: "json" }, files, signal });
    sizes.set(photo, [width, height]);
  }
  return sizes.get(photo);
}

/** `order` is `{query, picture}`, as `orderOf` gives it. */
export async function requestMask(photo, model, order, signal) {
  const { marks } = photo;
  const files = { file: await fileOf(photo) };
  if (order.picture != null) {
    const file = await shelved(order.picture);
    if (!file)
      throw new Error("This browser does not have the background picture. Choose it again.");
    files.background_file = await readable(file);
  }
  const prompts = marks.length ? promptsOf(marks, await sizeOf(photo, signal)) : {};
  return call(MASKS, { query: { model, ...order.query, ...prompts }, files, signal });
}

/** The photo as the model gets it. A browser may turn or colour the file otherwise, or not read it. */
export function barePhoto(photo) {
  return resource(["photo", photo.id], async (signal) => {
    const files = { file: await fileOf(photo) };
    const bare = await picture(await call(MASKS, { query: BARE, files, signal }));
    sizes.set(photo, bare.size);
    return bare;
  });
}

/** Its value also has the `order` that it answers. Until then, the last of this `use` stands in. */
export function maskPicture(photo, model, order, use = order.query.output) {
  const load = async (signal) => ({
    ...(await picture(await requestMask(photo, model, order, signal))),
    order,
  });
  return resource(["mask", photo.id, model, use], load, [order, photo.marks]);
}

/** Thumbnails go one at a time, so that the photo on show never waits behind them. */
export function thumbnail(photo, model) {
  const load = (signal) => {
    const request = () => requestMask(photo, model, { query: THUMBNAIL }, signal);
    lastThumbnail = lastThumbnail.then(request, request);
    return lastThumbnail.then(picture);
  };
  return resource(["thumbnail", photo.id, model], load, photo.marks);
}
