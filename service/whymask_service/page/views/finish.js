// The controls that finish a picture.

import {
  formatOf,
  isFramed,
  isLossy,
  isTransparent,
  setFinish,
  chooseBackgroundPicture,
} from "../finish.js";
import { h } from "../lib/dom.js";
import { state } from "../state.js";
import { button, checkbox, choice, select, slider } from "./controls.js";

export const OUTPUTS = { cutout: "Cut-out", mask: "Mask", overlay: "Overlay" };
const COLOURS = { White: "ffffff", Black: "000000", Sand: "f3e9dc", Sky: "cfe3f7" };
const SIZES = {
  photo: "As the photo",
  crop: "Cropped to the object",
  "1000x1000": "Square, 1000 × 1000",
  "1080x1350": "Portrait, 1080 × 1350",
  "1920x1080": "Wide, 1920 × 1080",
};
const [OTHER_SIZE, MAX_SIDE] = ["1600x1200", 8000];

const setter = (name) => (value) => setFinish({ [name]: String(value) });

function backgrounds({ background }) {
  const swatches = [
    ["none", null, { name: "Transparent", class: "chequered" }],
    ...Object.entries(COLOURS).map(([name, hex]) => [
      hex,
      null,
      { name, style: { background: `#${hex}` } },
    ]),
    ["blur", null, { name: "The photo, blurred", class: "blurred" }],
  ];
  const isOwn = background !== "picture" && !swatches.some(([value]) => value === background);
  const colour = h("input.colour", {
    type: "color",
    title: "Another colour",
    "aria-label": "Another colour",
    class: isOwn && "chosen",
    value: isOwn ? `#${background}` : "#7fb7a4",
    onchange: ({ target }) => setFinish({ background: target.value.slice(1) }),
  });
  const picture = button(null, chooseBackgroundPicture, {
    symbol: "photo",
    title: "A picture of your own",
    "aria-label": "A picture of your own",
    "aria-pressed": background === "picture",
  });
  return h(
    "div.backgrounds",
    {},
    choice("Background", swatches, background, setter("background"), "swatches"),
    colour,
    picture,
  );
}

function sides(size) {
  const lengths = size.split("x");
  const side = (name, axis) => {
    const onchange = ({ target }) => {
      if (target.reportValidity())
        setFinish({ size: lengths.with(axis, target.valueAsNumber).join("x") });
    };
    const limits = { type: "number", required: true, min: 1, max: MAX_SIDE };
    return h("input", { ...limits, "aria-label": name, value: lengths[axis], onchange });
  };
  return h("div.field", {}, h("span", {}, "Pixels"), side("Width", 0), "×", side("Height", 1));
}

function framing(finish) {
  const { size, margin } = finish;
  const choose = (value) => setFinish({ size: value === "other" ? OTHER_SIZE : value });
  return [
    select(
      "Size",
      [...Object.entries(SIZES), ["other", "Another size"]],
      size in SIZES ? size : "other",
      choose,
    ),
    size.includes("x") && sides(size),
    isFramed(finish) && slider("Margin", margin, "%", setter("margin"), { min: 0, max: 30 }),
  ];
}

function file(finish) {
  const format = formatOf(finish);
  const noJpeg = isTransparent(finish) && { disabled: true, title: "JPEG needs a background" };
  const formats = [
    ["png", "PNG"],
    ["webp", "WebP"],
    ["jpeg", "JPEG", { ...noJpeg }],
  ];
  return [
    choice("File", formats, format, setter("format")),
    isLossy(finish) &&
      slider("Quality", finish.quality, "", setter("quality"), { min: 1, max: 100 }),
  ];
}

export function finishControls() {
  const { finish } = state;
  const isCutout = finish.output === "cutout";
  return [
    h(
      "div.group",
      {},
      choice("Picture", Object.entries(OUTPUTS), finish.output, setter("output")),
      isCutout && backgrounds(finish),
      isCutout && checkbox("Shadow", finish.shadow === "true", setter("shadow")),
      framing(finish),
    ),
    h("div.group", {}, file(finish)),
  ];
}
