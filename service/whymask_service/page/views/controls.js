// Buttons and fields. They are the browser's own, so they work by keyboard as they are.

import { isPassing } from "../api.js";
import { h } from "../lib/dom.js";
import { retryFailures } from "../lib/resources.js";
import { icon } from "./icons.js";

/** A button that is `off` does nothing, but keeps the focus, which a disabled one would lose. */
export function button(label, onclick, { symbol, off = false, ...props } = {}) {
  const behaviour = { type: "button", "aria-disabled": off, onclick: off ? null : () => onclick() };
  return h("button.button", { ...behaviour, ...props }, symbol && icon(symbol), label);
}

/** Off while there is no `href`. */
export function downloadLink(label, href, name, props) {
  const behaviour = { href, download: name, role: "link", "aria-disabled": !href };
  return h("a.button", { ...behaviour, ...props }, icon("download"), label);
}

/** Radio buttons. `options` lists `[value, content]`, with the props of its label if it has any. */
export function choice(title, options, chosen, choose, look = "segments") {
  const radios = options.map(([value, content, { disabled, name, ...props } = {}]) => {
    const radio = { type: "radio", name: title, disabled, "aria-label": name };
    const input = h("input", {
      ...radio,
      checked: value === chosen,
      onchange: () => choose(value),
    });
    return h("label", { title: name, ...props }, input, content);
  });
  return h("fieldset", { class: look }, h("legend", {}, title), h("div", {}, radios));
}

/** `options` lists `[value, text]`. */
export function select(title, options, value, choose) {
  const items = options.map(([value, text]) => h("option", { value }, text));
  const props = { key: String(options), value, onchange: ({ target }) => choose(target.value) };
  return h(
    "label.field",
    {},
    h("span", {}, title),
    h("select", { "aria-label": title, ...props }, items),
  );
}

/** `choose` gets each value that the slider is let go at. */
export function slider(title, value, unit, choose, range) {
  const props = { type: "range", ...range, value, onchange: ({ target }) => choose(target.value) };
  const shown = h("span.value", { "aria-hidden": true }, value + unit);
  return h("label.field", {}, h("span", {}, title), h("input", props), shown);
}

export function checkbox(title, checked, choose) {
  const input = h("input", {
    type: "checkbox",
    checked,
    onchange: ({ target }) => choose(target.checked),
  });
  return h("label.field", {}, h("span", {}, title), input);
}

export const hint = (...words) => h("p.hint", {}, ...words);

export const working = (words) => h("p.working", { role: "status" }, words);

/** Why a resource failed, with a way to try again if that can help. */
export function failure({ error }) {
  const again = isPassing(error) && button("Try again", () => retryFailures(isPassing));
  return h("div.failure", {}, h("p", { role: "alert" }, error.message), again);
}
