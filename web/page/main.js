// Ties the form to the client.

import { connect } from "../voxwire.js";
import { call } from "./api.js";
import { animateFace } from "./face.js";
import { authorization } from "./key.js";
import { showListening } from "./listening.js";
import { previewText } from "./preview.js";
import { clearProblem, showProblem } from "./problem.js";
import { Recording, tap } from "./recording.js";
import { server, watchServer } from "./server.js";
import "./spoken.js";
import { clearTimeline, showTimeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import "./voice-form.js";
import { languageOf, showVoices } from "./voices.js";
import { inPlainWords, NO_ANSWER } from "./wording.js";

const TOKEN_MS = 45;
const MAX_QUOTED_CHARS = 24; // Some scripts have no spaces between words.
const FACE = { format: "arkit", fps: 60 };
const LOST = "The connection was lost.";

const $ = (id) => document.getElementById(id);
const face = animateFace($("face"));
const transcript = new Transcript($("words"));
let connection = null; // {transport, microphone, client: a promise}
let turn = null; // the latest press of Speak or Preview

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  speak($("text").value);
});
$("preview").addEventListener("click", () => speak(previewText(languageOf($("voice").value))));
$("interrupt").addEventListener("click", () => interrupt().catch(explain));
$("download").addEventListener("click", () => turn.recording.save("voxwire.wav"));
$("speed").addEventListener("input", showSpeed);
addEventListener("pageshow", showSpeed); // After Back, the browser restores the slider and fires no input.
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") $("interrupt").click();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.target.closest(".voices")) {
    event.preventDefault();
    $("form").requestSubmit();
  }
});
$("key").addEventListener("input", () => {
  if (turn?.isLive) cutShort();
  hangUp();
  watchServer();
});
$("listen").addEventListener("change", () => {
  if (turn?.isLive) cutShort();
  hangUp();
  if ($("listen").checked) currentClient().catch(explain); // The browser asks for permission now, not in mid-speech.
});
// A frozen server, or a broken network, closes no socket.
server.addEventListener("silent", () => turn?.isLive && $("problem").hidden && showProblem(NO_ANSWER));
watchServer();

async function speak(text) {
  const previous = turn;
  const mine = begin(text);
  try {
    const client = await currentClient();
    if (previous?.isLive) await client.cancel();
    if (turn !== mine || !mine.isLive) return;
    checkLength(text, client.ready.limits.max_text_chars);
    const utterance = client.speak(mine.isTrickled ? "" : text, { ...options(), face: FACE, more: mine.isTrickled });
    mine.id = utterance.id;
    const [done] = await Promise.all([utterance.done, mine.isTrickled && trickle(text, utterance, mine)]);
    if (turn !== mine) return;
    mine.timing = done.timing;
    showTimes();
    if (done.reason === "length_limit") $("outcome").textContent = "The model ran on in one sentence, which was cut.";
    if (done.audio_ms === 0 && done.reason === "complete") $("outcome").textContent = "There is nothing to say in that.";
    if (done.audio_ms === 0) finish();
  } catch (error) {
    if (turn !== mine || !mine.isLive) return; // It was replaced, interrupted or cut off.
    explain(error);
    if (!mine.hasStarted) finish();
  }
}

/** Clears all that belonged to the last turn, and returns the new one. */
function begin(text) {
  turn = { recording: new Recording(), isTrickled: $("trickle").checked, isLive: true, litUntilMs: 0 };
  if (document.activeElement === $("download")) $("speak").focus();
  $("download").disabled = true;
  $("interrupt").disabled = false;
  $("outcome").textContent = "";
  clearProblem();
  clearTimeline();
  transcript.reset();
  if (!turn.isTrickled) transcript.add(text);
  $("stage").scrollIntoView({ block: "nearest" });
  return turn;
}

function checkLength(text, limit) {
  const chars = [...text].length;
  if (chars <= limit) return;
  const [count, most] = [chars, limit].map((number) => number.toLocaleString("en"));
  throw new Error(`The text is too long: ${count} characters, and the limit is ${most}.`);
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
  cutShort();
  const cancelled = await (await connection?.client)?.cancel();
  if (turn === mine) showInterruption(cancelled);
}

function showInterruption(cancelled) {
  const { heard_text: heardText, played_ms: playedMs } = (cancelled?.id === turn.id && cancelled) || {};
  const heard = heardText ?? "";
  turn.heardChars = [...heard].length;
  cutShort(playedMs ?? 0);
  const lastWord = heard.replace(/[\s\p{Terminal_Punctuation}…]+$/u, "").split(/\s+/).at(-1);
  const quoted = [...lastWord].slice(-MAX_QUOTED_CHARS).join("");
  $("outcome").textContent = quoted ? `Interrupted after “${quoted}”.` : "Interrupted.";
}

/** Ends the turn early. A WebSocket's audio comes ahead of time, so its recording is cut to what was heard. */
function cutShort(heardMs = turn.litUntilMs) {
  if (turn.hasPackets) turn.recording.endAt(heardMs);
  finish();
}

function finish() {
  turn.isLive = false;
  if (document.activeElement === $("interrupt")) $("speak").focus();
  $("interrupt").disabled = true;
  $("download").disabled = turn.recording.isEmpty;
  transcript.rest(turn.heardChars);
}

function currentClient() {
  const [transport, microphone] = [$("transport").value, $("listen").checked];
  if (connection?.transport !== transport || connection.microphone !== microphone) {
    hangUp();
    const mine = (connection = { transport, microphone });
    const forget = () => connection === mine && (connection = null);
    const access = authorization().Authorization ? call("v1/tokens", { method: "POST" }) : Promise.resolve({});
    mine.client = access
      .then(({ token }) => connect({ transport, token, microphone }))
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
  on("start", () => {
    turn.hasStarted = true;
    turn.hasPackets = !client.callUrl;
  });
  on("began", (began) => {
    turn.began = began;
    showTimes();
  });
  on("audio", ({ pcm }) => turn.recording.add(pcm));
  on("word", (word) => {
    turn.litUntilMs = word.end_ms;
    if (turn.isLive) transcript.light(word);
  });
  // A lost connection fires `ended` just before `close`, which must still find the turn live.
  on("ended", () => queueMicrotask(finish));
  client.addEventListener("cancelled", ({ detail }) => detail.cause === "speech" && turn && showInterruption(detail));
  if (client.microphone) showListening(client);
  client.addEventListener("ended", () => face.showLevel(0));
  face.weights = () => client.face();
  client.addEventListener("level", ({ detail }) => face.showLevel(detail.value));
  client.addEventListener("close", ({ detail: error }) => {
    onClose();
    if (!error || !turn?.isLive) return;
    cutShort();
    showProblem(LOST, LOST);
    watchServer();
  });
  if (client.callUrl) tap(client.output, (pcm) => turn?.isLive && turn.hasStarted && turn.recording.add(pcm));
  return client;
}

function showTimes() {
  if (turn.began) showTimeline(turn);
}

function showSpeed() {
  $("speed-shown").value = $("speed").ariaValueText = `${speed()}×`;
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
  showProblem(inPlainWords(error));
  $("problem").scrollIntoView({ block: "nearest" });
  watchServer();
  if (error.code === "unknown_voice") showVoices();
}
