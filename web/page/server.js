// Watches the server, and shows only the controls that its model supports.

import { addToChart } from "./chart.js";
import { showVoices } from "./voices.js";

const POLL_MS = 1000;
const status = document.querySelector("#server");

export async function watchServer() {
  let described = null;
  for (;;) {
    try {
      const health = await (await fetch("health", { signal: AbortSignal.timeout(5000) })).json();
      const isHealthy = health.status === "healthy";
      if (isHealthy) {
        if (described !== health.model) await describe(health);
        addToChart(health);
      }
      described = isHealthy ? health.model : null;
      const pace = health.realtime ? "in real time" : "slower than real time here, so expect gaps";
      show(isHealthy ? `${health.model}, ${pace}` : "The model is still loading…", isHealthy);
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
