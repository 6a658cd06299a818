// Watches the server, and shows only the controls that its model supports.

import { addToChart } from "./chart.js";
import { askForKey, authorization } from "./key.js";
import { showVoices } from "./voices.js";

const POLL_MS = 1000;
const status = document.querySelector("#server");

export async function watchServer() {
  let described = null;
  for (;;) {
    try {
      const headers = authorization();
      const health = await (await fetch("health", { headers, signal: AbortSignal.timeout(5000) })).json();
      const isHealthy = Boolean(health.model);
      const needsKey = health.status === "healthy" && !isHealthy;
      const view = isHealthy ? JSON.stringify([health.model, headers]) : null; // Each key has its own voices.
      askForKey(needsKey);
      if (isHealthy) {
        if (described !== view) await describe(health);
        addToChart(health);
      }
      described = view;
      const pace = health.realtime ? "in real time" : "slower than real time here, so expect gaps";
      const problem = needsKey ? "This server needs its API key." : `Not ready: ${health.message}`;
      show(isHealthy ? `${health.model}, ${pace}` : problem, isHealthy);
    } catch {
      described = null;
      show("The server does not answer. Is it still running?", false);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

async function describe({ supports }) {
  await showVoices();
  for (const control of document.querySelectorAll("[data-option]")) {
    control.hidden = !supports.includes(control.dataset.option);
  }
}

function show(text, isHealthy) {
  if (status.textContent !== text) status.textContent = text; // A screen reader reads out every change.
  status.classList.toggle("healthy", isHealthy);
}
