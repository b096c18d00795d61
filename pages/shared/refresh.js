// Has the screen drawn again when a run on it changes: it goes on, ends, or is renamed, scored or deleted.

import { isTyping } from "steplens/pages/shared/typing.js";

const ASK_MS = 1500;

/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;
/** When the screen was told to draw again. One that is slow to draw is refreshed less often. */
let asked = 0;

/**
 * Null for a run that is gone, and undefined if the server doesn't say.
 * @param {string} run
 * @returns {Promise<number | null | undefined>}
 */
async function revisionOf(run) {
  const response = await fetch(`api/viewer/${encodeURIComponent(run)}/revision`).catch(() => null);
  if (response?.status === 404) return null;
  return response?.ok ? response.json().catch(() => undefined) : undefined;
}

/**
 * `data.revisions` has, by id, those of the runs on screen.
 * @param {{data: [{revisions: Record<string, number>}], parentElement: ShadowRoot, setTriggerValue: (name: string, value: number) => void}} call
 */
export default function ({ data: [data], parentElement, setTriggerValue }) {
  const isBusy = () => document.hidden || isTyping() || document.querySelector("[data-test-script-state=running]");
  const screen = location.pathname;

  /** @param {number} wait */
  function askAfter(wait) {
    clearTimeout(timer);
    const own = (timer = setTimeout(async () => {
      const shown = isBusy() ? [] : Object.entries(data.revisions);
      const now = await Promise.all(shown.map(([run]) => revisionOf(run)));
      if (own !== timer || !parentElement.isConnected || screen !== location.pathname) return;
      if (!isBusy() && shown.some(([, known], index) => now[index] !== undefined && now[index] !== known)) {
        asked = performance.now();
        setTriggerValue("changed", asked);
      }
      askAfter(ASK_MS);
    }, wait));
  }

  askAfter(Math.max(ASK_MS, asked && 2 * (performance.now() - asked)));
  asked = 0;
}
