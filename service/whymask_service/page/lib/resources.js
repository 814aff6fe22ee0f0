// What the page has asked of the server. A view names what it needs while it renders, and gets
// the reply to exactly that, so a late reply cannot land on another photo, model or job.
// What no view asks for any longer is aborted or freed.

import { update } from "./rendering.js";

/** Unused replies that are kept, so that going back to a view is instant. */
const SPARE = 4;
const entries = new Map();

function hold(entry, value) {
  if (value !== entry.value) entry.value?.free?.();
  entry.value = value;
}

async function fill(entry, load, version) {
  const { signal } = (entry.loading = new AbortController());
  const publish = (value) => (signal.aborted ? value?.free?.() : update(() => hold(entry, value)));
  Object.assign(entry, { version, error: null });
  try {
    publish(await load(signal, publish));
  } catch (error) {
    entry.error = error;
    publish(null);
  }
  entry.loading = null;
}

function drop(key) {
  const entry = entries.get(key);
  if (!entry) return;
  entry.loading?.abort();
  hold(entry, null);
  entries.delete(key);
}

/**
 * The reply about `subject`, as `{value, error, fresh}`.
 *
 * `load(signal, publish)` fetches it, and may publish values on the way. Under a new `version` the
 * old value stays, no longer `fresh`, until the new one is in. One load runs at a time, so versions
 * that come faster than replies are skipped. A value's `free` method is called when it is let go,
 * which for one that is `fleeting` is as soon as no view asks for it.
 */
export function resource(subject, load, version = null) {
  const [key, wanted] = [JSON.stringify(subject), JSON.stringify(version)];
  const entry = entries.get(key) ?? { value: null };
  // The map is kept in order of last use.
  entries.delete(key);
  entries.set(key, entry);
  entry.used = true;
  if (!entry.loading && entry.version !== wanted) fill(entry, load, wanted);
  const { value, error, loading } = entry;
  return { value, error, fresh: !loading && !error };
}

/** Ends a render, and lets go of what it did not ask for. */
export function sweep() {
  let spare = 0;
  for (const [key, entry] of [...entries].reverse()) {
    if (!entry.used && (entry.loading || entry.error || entry.value?.fleeting || ++spare > SPARE))
      drop(key);
    entry.used = false;
  }
}

/** Asks again for everything that failed with an error that `matches`. */
export function retryFailures(matches) {
  for (const [key, { error }] of entries) if (error && matches(error)) update(() => drop(key));
}

export function forgetReplies() {
  for (const key of entries.keys()) update(() => drop(key));
}
