// Adds a voice from a file, the microphone or a description. It replaces a stored voice only after asking.

import { call } from "./api.js";
import { recordUntil } from "./microphone.js";
import { attempt, showOutcome } from "./outcome.js";
import { showVoices, storedAs, VOICES_ROUTE } from "./voices.js";
import { inPlainWords } from "./wording.js";

// The server's limits. It refuses a larger file unread, so it cannot tell a long recording from a dense one.
const [MAX_S, MAX_MB] = [30, 10];
const UPLOAD_TIMEOUT_MS = 120_000;
const CONFLICT = 409;
const $ = (id) => document.getElementById(id);
let stopRecording = null; // set while the microphone is opening or on
let recorded = null; // a promise of the microphone's latest recording
let hasChosenFile = false;

$("voice-source").addEventListener("change", showSource);
$("voice-file").addEventListener("change", onFileChosen);
$("record").addEventListener("click", () => (stopRecording ? stopRecording() : attempt(record)));
$("voice-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const body = new FormData($("voice-form"));
  whileBusy(() => add(body));
});
showSource();

function showSource() {
  stopRecording?.();
  for (const part of document.querySelectorAll("[data-source]")) {
    part.hidden = !part.dataset.source.includes($("voice-source").value);
    for (const input of part.querySelectorAll("input")) input.disabled = part.hidden;
  }
}

/** A transcript and a consent belong to one recording. */
function onFileChosen() {
  if (hasChosenFile) [$("voice-transcript").value, $("consent").checked] = ["", false];
  hasChosenFile = true;
}

function clearForm() {
  const source = $("voice-source").value;
  $("voice-form").reset();
  $("voice-source").value = source;
  $("record").textContent = "Record";
  [recorded, hasChosenFile] = [null, false];
}

async function record() {
  const stopping = new AbortController();
  stopRecording = () => stopping.abort();
  $("record").textContent = "Stop";
  showOutcome("Waiting for the microphone…");
  const recording = recordUntil(stopping.signal, () => showOutcome("Recording…"));
  recorded = recording.catch(() => null);
  const sample = await recorded;
  stopRecording = null;
  $("record").textContent = sample ? "Record again" : "Record";
  return (await recording) ? "Recorded." : "Stopped before the microphone opened.";
}

/** The form is locked meanwhile, so a second click sends nothing. */
async function whileBusy(action) {
  const [fields, button] = [$("voice-fields"), $("add-voice")];
  const label = button.textContent;
  [fields.disabled, button.textContent] = [true, "Adding…"];
  $("voice-outcome").replaceChildren();
  await attempt(action);
  [fields.disabled, button.textContent] = [false, label];
  if (document.activeElement === document.body) button.focus({ preventScroll: true });
}

async function add(body) {
  const [name, source] = [body.get("name").trim(), $("voice-source").value];
  if (source === "description") body.set("type", "prompt");
  else body.set("audio_sample", await (source === "file" ? chosenFile() : finishedRecording()));

  const agreesToReplace = () =>
    confirm(`There is a voice “${storedAs(name) ?? name}” already. Replace it? The old one cannot be brought back.`);
  const kept = "Nothing was changed. Choose another name to keep both voices.";
  const isTaken = Boolean(storedAs(name));
  if (isTaken && !agreesToReplace()) return kept;
  try {
    return await upload(body, isTaken);
  } catch (error) {
    if (error.status !== CONFLICT) throw error;
    await showVoices(); // The name was taken after this page last read the list.
    return agreesToReplace() ? upload(body, true) : kept;
  }
}

async function upload(body, mayReplace) {
  body.set("replace", mayReplace);
  const added = await call(VOICES_ROUTE, { method: "POST", body, timeoutMs: UPLOAD_TIMEOUT_MS });
  clearForm();
  await showVoices(added.name);
  const notes = added.warnings.map((message) => `\n${inPlainWords({ message })}`);
  const heard = added.suggested_ref_text;
  return [`Added “${added.name}”.`, ...notes, ...(heard ? offer(heard, body) : [])];
}

function offer(transcript, body) {
  const button = document.createElement("button");
  [button.type, button.textContent] = ["button", "Use that transcript"];
  button.addEventListener("click", () => {
    body.set("ref_text", transcript);
    whileBusy(() => upload(body, true));
  });
  return [`\nIt seems to say: ${transcript}\n`, button];
}

async function finishedRecording() {
  stopRecording?.();
  const sample = await recorded;
  if (!sample?.size) throw new Error("Record something first.");
  return sample;
}

async function chosenFile() {
  const [file] = $("voice-file").files;
  // Otherwise the upload fails just as it would if the server were down.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("That file has changed or moved since you chose it. Choose it again.");
  });
  const sizeMb = file.size / 2 ** 20;
  if (sizeMb <= MAX_MB) return file;
  const seconds = await durationOf(file);
  if (seconds > MAX_S) {
    throw new Error(`The recording is too long: ${Math.ceil(seconds)} s, and it must be 1 to ${MAX_S} s.`);
  }
  throw new Error(`The file is too large: ${Math.ceil(10 * sizeMb) / 10} MB, and the limit is ${MAX_MB} MB.`);
}

/** In seconds, or NaN if the browser cannot tell. */
async function durationOf(file) {
  const audio = Object.assign(new Audio(), { preload: "metadata", src: URL.createObjectURL(file) });
  await new Promise((resolve) => {
    audio.onloadedmetadata = audio.onerror = resolve;
    setTimeout(resolve, 3000); // Some phones load nothing until it is played.
  });
  URL.revokeObjectURL(audio.src);
  return Number.isFinite(audio.duration) ? audio.duration : NaN;
}
