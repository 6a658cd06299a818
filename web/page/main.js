// Ties the form to the client.

import { connect } from "../voxwire.js";
import { animateFace } from "./face.js";
import { token } from "./key.js";
import { Recording, tap } from "./recording.js";
import { watchServer } from "./server.js";
import { showTimeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

const TOKEN_MS = 45;
const EXPLANATIONS = {
  overloaded: "The server is too busy",
  unsupported: "That cannot be done here",
  too_large: "That is too much text",
  unknown_voice: "That voice is gone",
  unauthorized: "The API key is missing or wrong",
  rate_limited: "That is over this key's limit",
  timeout: "That took too long",
  internal: "The server failed",
};

const $ = (id) => document.getElementById(id);
const face = animateFace($("face"));
const transcript = new Transcript($("words"));
let connection = null; // {transport, client: a promise}
let turn = null; // the latest press of Speak

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  speak();
});
$("interrupt").addEventListener("click", () => interrupt().catch(explain));
$("download").addEventListener("click", () => turn.recording.save("voxwire.wav"));
$("speed").addEventListener("input", () => {
  $("speed-shown").value = $("speed").ariaValueText = `${speed()}×`;
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("interrupt").click();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});
$("key").addEventListener("input", hangUp);
watchServer();

async function speak() {
  const previous = turn;
  const text = $("text").value;
  const mine = (turn = { recording: new Recording(), times: { trickled: $("trickle").checked }, isLive: true });
  $("problem").hidden = $("download").disabled = true;
  $("interrupt").disabled = false;
  $("outcome").textContent = "";
  transcript.reset();
  try {
    const client = await clientFor($("transport").value);
    if (previous?.isLive) await client.cancel();
    if (turn !== mine || !mine.isLive) return;
    mine.times.asked = performance.now();
    const utterance = client.speak(mine.times.trickled ? "" : text, { ...options(), more: mine.times.trickled });
    mine.id = utterance.id;
    if (!mine.times.trickled) transcript.add(text);
    const [done] = await Promise.all([utterance.done, mine.times.trickled && trickle(text, utterance, mine)]);
    if (turn !== mine) return;
    mine.timing = done.timing;
    showTimes();
    if (done.reason === "length_limit") $("outcome").textContent = "The model ran on in one sentence, which was cut.";
    if (done.audio_ms === 0 && done.reason === "complete") $("outcome").textContent = "There is nothing to say in that.";
    if (done.audio_ms === 0) finish();
  } catch (error) {
    if (turn !== mine) return;
    explain(error);
    if (mine.times.packet === undefined || error.code === "connection") finish();
  }
}

async function trickle(text, utterance, mine) {
  for (const token of text.match(/\s*\S{1,4}|\s+/gu) ?? []) {
    if (turn !== mine || !mine.isLive) return;
    utterance.append(token);
    transcript.add(token);
    await new Promise((resolve) => setTimeout(resolve, TOKEN_MS));
  }
  utterance.end();
}

async function interrupt() {
  const mine = turn;
  finish();
  const { heard_text: heard } = (await (await connection?.client)?.cancel()) ?? {};
  if (turn !== mine) return;
  mine.heardChars = [...(heard ?? "")].length;
  transcript.rest(mine.heardChars);
  $("outcome").textContent = heard ? `Interrupted after “${heard.split(/\s+/).at(-1)}”.` : "Interrupted.";
}

function finish() {
  turn.isLive = false;
  if (document.activeElement === $("interrupt")) $("speak").focus();
  $("interrupt").disabled = true;
  $("download").disabled = turn.recording.isEmpty;
  transcript.rest(turn.heardChars);
}

function clientFor(transport) {
  if (connection?.transport !== transport) {
    hangUp();
    const mine = (connection = { transport });
    const forget = () => connection === mine && (connection = null);
    mine.client = token()
      .then((token) => connect({ transport, token }))
      .then((client) => listenTo(client, forget));
    mine.client.catch(forget);
  }
  return connection.client;
}

function hangUp() {
  connection?.client.then((client) => client.close(), () => {});
  connection = null;
}

function listenTo(client, onClose) {
  const on = (type, act) => client.addEventListener(type, ({ detail }) => detail.id === turn?.id && act(detail));
  on("start", () => (turn.times.packet = performance.now()));
  on("began", () => {
    turn.times.heard = performance.now();
    showTimes();
  });
  on("audio", ({ pcm }) => turn.recording.add(pcm));
  on("word", (word) => turn.isLive && transcript.light(word));
  on("ended", finish);
  client.addEventListener("viseme", ({ detail }) => (face.viseme = detail.viseme));
  client.addEventListener("level", ({ detail }) => (face.level = detail.value));
  client.addEventListener("close", onClose);
  if (client.callUrl) tap(client.output, (pcm) => turn.isLive && turn.times.packet && turn.recording.add(pcm));
  return client;
}

function showTimes() {
  if (turn.timing) showTimeline(turn.times, turn.timing);
}

function speed() {
  return Number((2 ** $("speed").valueAsNumber).toFixed(2));
}

function options() {
  const chosen = {};
  for (const { dataset } of document.querySelectorAll("[data-option]:not([hidden])")) {
    const input = $(dataset.option);
    if (input.value === "") continue;
    chosen[dataset.option] = input.id === "speed" ? speed() : input.type === "number" ? input.valueAsNumber : input.value;
  }
  return chosen;
}

function explain(error) {
  $("problem").textContent = error.code in EXPLANATIONS ? `${EXPLANATIONS[error.code]}: ${error.message}` : error.message;
  $("problem").hidden = false;
}
