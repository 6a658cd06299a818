// Watches the server, and shows only the controls that its model supports.

import { call } from "./api.js";
import { addToChart } from "./chart.js";
import { askForKey, authorization, keyProblem } from "./key.js";
import { followServer } from "./problem.js";
import { forgetVoices, showVoices } from "./voices.js";
import { inPlainWords } from "./wording.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
const VOICES_POLL_MS = 5000; // Listing the voices reads every record from the store.
const status = document.querySelector("#server");
/** Fires `silent` at each poll that gets no answer. */
export const server = new EventTarget();
let latestPoll = 0;
let timer = null;
let listed = { key: null, atMs: -Infinity };

/** Asks now, and then every second. Calling it again replaces the poll that is under way. */
export async function watchServer({ isOnTime = false } = {}) {
  clearTimeout(timer);
  const poll = ++latestPoll;
  const key = authorization().Authorization;
  const health = await call("health", { timeoutMs: TIMEOUT_MS }).catch((error) => ({ error }));
  if (poll !== latestPoll) return;
  timer = setTimeout(() => watchServer({ isOnTime: true }), POLL_MS);

  if (key !== listed.key) forgetVoices(); // Each key has its own.
  if (key !== listed.key || !health.model) listed = { key, atMs: -Infinity };
  if (health.error?.code === "connection") server.dispatchEvent(new Event("silent"));
  if (health.error) return show(inPlainWords(health.error), false);
  if (!health.model) {
    askForKey();
    forgetVoices();
    return show(keyProblem(), false);
  }
  if (isOnTime) addToChart(health);
  for (const control of document.querySelectorAll("[data-option]")) {
    control.hidden = !health.supports.includes(control.dataset.option);
  }
  if (!document.hidden && performance.now() - listed.atMs >= VOICES_POLL_MS) {
    listed.atMs = performance.now();
    showVoices();
  }
  show(`${health.model}, ${health.realtime ? "in real time" : "slower than real time here, so expect gaps"}`, true);
}

function show(text, isReady) {
  if (status.textContent !== text) status.textContent = text; // A screen reader reads out every change.
  status.classList.toggle("healthy", isReady);
  followServer({ isReady, text });
}
