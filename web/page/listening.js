// Says what the microphone hears, or why it cannot be used.

import { inPlainWords } from "./wording.js";

const LISTENING = "Listening. Speak over the voice to interrupt it.";
const STATES = { listening: LISTENING, speech_started: "You are speaking.", speech_stopped: LISTENING };

const [box, status] = ["listen", "listening"].map((id) => document.getElementById(id));

export function showListening(client) {
  show("Waiting for the microphone…");
  for (const [type, text] of Object.entries(STATES)) client.addEventListener(type, () => show(text));
  client.addEventListener("error", ({ detail }) => {
    if (detail.about !== "microphone" || detail.code === "rate_limited") return; // That one only drops some frames.
    box.checked = false;
    show(`${inPlainWords(detail)} Speech still works.`, true);
  });
  client.addEventListener("close", () => {
    if (!status.classList.contains("problem")) show(box.checked ? "The microphone is off until you press Speak." : "");
  });
}

function show(text, isProblem = false) {
  status.textContent = text;
  status.classList.toggle("problem", isProblem);
}
