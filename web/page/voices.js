// Lists, adds and deletes stored voices.

import { authorization } from "./key.js";

const ROUTE = "v1/audio/voices";
const MAX_RECORDING_MS = 29_500;
const $ = (id) => document.getElementById(id);
let recorder = null;
let recorded = Promise.resolve(null);

$("voice-source").addEventListener("change", showSource);
$("record").addEventListener("click", () => (recorder ? recorder.stop() : attempt(record)));
$("voice-form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(add);
});
showSource();

export async function showVoices(chosen = $("voice").value) {
  const { voices, uploaded_voices: stored } = await call(ROUTE);
  const unusable = new Set(stored.filter((voice) => !voice.usable).map((voice) => voice.name));
  const options = voices.filter((name) => !unusable.has(name)).map((name) => new Option(name, name, false, name === chosen));
  $("voice").replaceChildren(...options);
  $("stored").replaceChildren(...stored.map(entry));
}

function entry({ name, usable }) {
  const item = document.createElement("li");
  const button = Object.assign(document.createElement("button"), { textContent: "Delete", ariaLabel: `Delete ${name}` });
  button.addEventListener("click", () => confirm(`Delete the voice “${name}”?`) && attempt(() => remove(name)));
  item.append(usable ? name : `${name} (this model cannot speak with it)`, button);
  return item;
}

function showSource() {
  recorder?.stop();
  for (const label of document.querySelectorAll("[data-source]")) {
    label.hidden = !label.dataset.source.includes($("voice-source").value);
    for (const input of label.querySelectorAll("input")) input.disabled = label.hidden;
  }
}

async function record() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on HTTPS or localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}.`);
  });
  recorder = new MediaRecorder(stream);
  const limit = setTimeout(() => recorder.stop(), MAX_RECORDING_MS);
  recorded = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  recorder.onstop = () => {
    clearTimeout(limit);
    for (const track of stream.getTracks()) track.stop();
    recorder = null;
    $("record").textContent = "Record again";
  };
  recorder.start();
  $("record").textContent = "Stop";
  return "Recording…";
}

async function add() {
  const body = new FormData($("voice-form"));
  const source = $("voice-source").value;
  if (source === "description") {
    body.set("type", "prompt");
  } else {
    recorder?.stop();
    const sample = source === "file" ? $("voice-file").files[0] : await recorded;
    if (!sample) throw new Error("Record something first.");
    body.set("audio_sample", sample);
  }
  const { name, warnings, suggested_ref_text: heard } = await call(ROUTE, { method: "POST", body });
  $("consent").checked = false; // The next recording needs its own.
  await showVoices(name);
  const offer = heard ? [`It seems to say: ${heard}`, "If so, add it again with that transcript."] : [];
  return [`Added ${name}.`, ...warnings.map((warning) => `Note: ${warning}.`), ...offer].join("\n");
}

async function remove(name) {
  await call(`${ROUTE}/${encodeURIComponent(name)}`, { method: "DELETE" });
  await showVoices();
  $("voice-name").focus();
  return `Deleted ${name}.`;
}

async function attempt(action) {
  $("voice-outcome").textContent = await action().catch((error) => error.message);
}

async function call(url, options) {
  const response = await fetch(url, { headers: authorization(), ...options }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`That did not work: ${answer.error.message}.`);
  return answer;
}
