// How the result is finished: the choices in `state.finish`, and what they ask of the API.

import { shelve, unshelve } from "./shelf.js";
import { newId, set, state } from "./state.js";

export const setFinish = (fields) => set(fields, state.finish);

export const chooseBackgroundPicture = () => document.querySelector("#background-file").click();

export function useBackgroundPicture([file]) {
  const picture = newId();
  // A download of all photos still needs the old one. The shelf clears it out in the end.
  if (!state.packing) unshelve(state.finish.picture);
  shelve(picture, file);
  setFinish({ background: "picture", picture });
}

export const isFramed = ({ size }) => size !== "photo";
export const isTransparent = ({ output, background }) =>
  output === "cutout" && background === "none";

/** JPEG has no transparency. */
export const formatOf = (finish) =>
  finish.format === "jpeg" && isTransparent(finish) ? "png" : finish.format;

/** Without a quality, the server keeps every value of a WebP mask. */
export const isLossy = (finish) =>
  formatOf(finish) === "jpeg" || (finish.format === "webp" && finish.output !== "mask");

/** Gives `{query, picture}`, without the choices that do not apply to this output. */
export function orderOf(finish) {
  const { output, background, size, margin, shadow, quality } = finish;
  const [isCutout, format] = [output === "cutout", formatOf(finish)];
  const query = {
    output,
    background: isCutout && !["none", "picture"].includes(background) && background,
    shadow: isCutout && shadow === "true",
    crop: size === "crop",
    size: size.includes("x") && size,
    margin: isFramed(finish) && `${margin}%`,
    ...(format !== "png" && { format }),
    quality: isLossy(finish) && quality,
  };
  return { query, picture: isCutout && background === "picture" ? finish.picture : null };
}
