// Choosing a point or a box on a picture, by mouse, finger or keyboard.

import { asShare, boxBetween } from "../places.js";
import { set, state } from "../state.js";

/** A pointer that moves less than this has clicked. A box that is thinner is a slip or a swipe. */
const SLIP_PX = 14;
const STEP = 0.025;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = "Arrow keys move a point, Shift and arrow keys make a box, and Enter chooses it.";

/** The point or box that the cursor spans. */
export const spanOf = ({ from, to }) => (String(from) === String(to) ? to : boxBetween(from, to));

function positionOf({ clientX, clientY, currentTarget }) {
  const { left, top, width, height } = currentTarget.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map(asShare);
}

/** Null if the gesture was neither a click nor a box. */
function placeBetween(from, to, element) {
  const sides = [element.offsetWidth, element.offsetHeight];
  const moved = sides.map((length, axis) => Math.abs(to[axis] - from[axis]) * length >= SLIP_PX);
  if (moved.every(Boolean)) return boxBetween(from, to);
  return moved.some(Boolean) ? null : from;
}

/** Scrolls an enlarged picture until `point` is in the middle of its window. */
function reveal([x, y], { offsetWidth, offsetHeight, parentElement: viewport }) {
  const { clientWidth, clientHeight } = viewport;
  viewport.scrollTo(x * offsetWidth - clientWidth / 2, y * offsetHeight - clientHeight / 2);
}

function onKey(event, picked) {
  const { from, to } = state.cursor ?? { from: [0.5, 0.5], to: [0.5, 0.5] };
  if (Object.hasOwn(ARROWS, event.key)) {
    const next = to.map((share, axis) => asShare(share + STEP * ARROWS[event.key][axis]));
    set({ cursor: { from: event.shiftKey ? from : next, to: next } });
    reveal(next, event.currentTarget);
  } else if (event.key === "Enter" || event.key === " ") {
    picked(from.some((share, axis) => share === to[axis]) ? to : boxBetween(from, to));
    set({ cursor: { from: to, to } });
  } else return;
  event.preventDefault();
}

/** Props for a picture's element. A finger that moves scrolls the page, unless `boxing`. */
export function picking(label, picked, boxing) {
  const isDown = ({ pointerId }) => state.cursor?.pointer === pointerId;
  const draws = ({ pointerType }) => boxing || pointerType !== "touch";
  const leave = () => set({ cursor: null });
  return {
    class: boxing ? "picking boxing" : "picking",
    tabindex: 0,
    role: "application",
    "aria-label": `${label} ${KEYS}`,
    onpointerdown(event) {
      if (event.button || !event.isPrimary) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      const from = positionOf(event);
      set({ cursor: { from, to: from, pointer: event.pointerId } });
    },
    onpointermove(event) {
      if (isDown(event) && draws(event)) set({ to: positionOf(event) }, state.cursor);
    },
    onpointerup(event) {
      if (!isDown(event)) return;
      const { from } = state.cursor;
      const place = placeBetween(from, positionOf(event), event.currentTarget);
      if (place === from || (place && draws(event))) picked(place);
      leave();
    },
    onpointercancel: leave,
    onblur: () => state.cursor?.pointer == null && leave(),
    onkeydown: (event) => onKey(event, picked),
  };
}
