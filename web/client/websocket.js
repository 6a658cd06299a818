// Audio over a WebSocket.

import { connectionLost, VoxwireError, whyUnreachable } from "./error.js";
import { captureFrames, MICROPHONE_RATE } from "./microphone.js";
import { openOpusDecoder, refusalOfFormat } from "./opus.js";
import { toMs } from "./pcm.js";
import { openPlayer, silentPlayer } from "./player.js";
import { openTalkingHead } from "./talking-head.js";
import { Tape } from "./tape.js";
import { Wait } from "./wait.js";

const MAX_UNSENT_BYTES = 4 * 2 * MICROPHONE_RATE; // 4 s; past it, the microphone's frames are dropped
const ABOUT_ALL_SPEECH = ["paused", "resumed", "cancelled"];

export async function openWebSocket(options) {
  const { base, token, context, talkingHead, minWaitMs, signal, playhead, emit, cancel, onEvent, onLost } = options;
  if (!globalThis.WebSocket) throw new VoxwireError("unsupported", "There is no WebSocket here. Use Node 22 or later.");
  const open = talkingHead ? openTalkingHead : context ? openPlayer : silentPlayer;
  const send = (message) => socket.send(JSON.stringify(message));
  const wait = new Wait(minWaitMs, (ms) => send({ type: "playback", wait_ms: ms }));
  const player = await open({ ...options, wait });
  const tape = new Tape(player, playhead);

  const query = token ? `?${new URLSearchParams({ token })}` : ""; // A WebSocket cannot carry a header.
  const socket = new WebSocket(new URL(`v1/stream${query}`, base).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  signal.addEventListener("abort", () => socket.close());
  const stopped = new Set(); // cancelled here, while their audio may still be on its way
  let speaking = null; // the utterance whose audio is arriving: {id, offset, decoder, error}
  let backlog = null; // the messages that wait while a decoder finishes
  let wasOpen = false;
  const askedAtMs = performance.now();
  socket.onopen = () => {
    wasOpen = true;
    if (player.output) wait.noteHandshake(performance.now() - askedAtMs);
    else send({ type: "playback", wait_ms: 0 });
  };
  // Some versions of Node report a failure to connect only as an error.
  socket.onclose = socket.onerror = async () => {
    socket.onclose = socket.onerror = null;
    const blocked = `voxwire answers at ${base}, but its WebSocket did not open. Does a proxy block WebSockets?`;
    onLost(wasOpen ? connectionLost() : await whyUnreachable(base, signal, blocked));
  };
  socket.onmessage = ({ data }) => receive(typeof data === "string" ? JSON.parse(data) : data);

  function receive(message) {
    if (backlog) backlog.push(message);
    else if (message instanceof ArrayBuffer) receivePacket(message);
    else if (message.type === "done" && message.id === speaking?.id && speaking.decoder) finishDecoding(message);
    else receiveEvent(message);
  }

  async function finishDecoding(done) {
    const [utterance, waiting] = [speaking, (backlog = [])];
    await utterance.decoder.finish();
    backlog = null;
    if (signal.aborted) return;
    const { error, offset } = utterance;
    receiveEvent(error ? { ...done, reason: "error", error, audio_ms: Math.round(toMs(offset)) } : done);
    waiting.forEach(receive);
  }

  function receiveEvent(event) {
    if (event.type === "start") begin(event);
    if (event.type === "done") stopped.delete(event.id);
    if (stopped.has(event.id) && !ABOUT_ALL_SPEECH.includes(event.type)) return;
    tape.note(event);
    if (event.type === "paused") {
      const position = tape.pause();
      if (position) send({ type: "played", id: position.id, played_ms: Math.round(position.ms) });
    } else if (event.type === "resumed") {
      tape.resume(event.id, event.audio_ms);
    } else if (event.type === "cancelled" && event.cause === "speech") {
      tape.clear();
      tape.resume();
    }
    onEvent(event);
  }

  function begin({ id, format }) {
    const utterance = (speaking = { id, offset: 0 });
    const fail = (error) => {
      utterance.error = error;
      cancel(id);
    };
    if (format === "opus") utterance.decoder = openOpusDecoder((pcm) => play(utterance, pcm), fail);
  }

  function receivePacket(data) {
    if (speaking.decoder) speaking.decoder.add(data);
    else play(speaking, new Int16Array(data));
  }

  function play(utterance, pcm) {
    const { id, offset } = utterance;
    if (stopped.has(id) || signal.aborted) return;
    utterance.offset += pcm.length;
    tape.add({ id, offset }, pcm);
    emit("audio", { id, pcm });
  }

  return {
    output: player.output,
    listenOptions: { sample_rate: MICROPHONE_RATE },
    refusalOfFormat,
    send,
    interrupt(openIds) {
      for (const id of openIds) stopped.add(id);
      return tape.clear();
    },
    sendMicrophone(stream, signal) {
      let sentSamples = 0;
      const sendFrame = (pcm) => {
        if (socket.readyState !== WebSocket.OPEN || socket.bufferedAmount > MAX_UNSENT_BYTES) return;
        const atMs = (1000 * sentSamples) / MICROPHONE_RATE;
        socket.send(pcm);
        sentSamples += pcm.length;
        emit("microphone", { pcm, at_ms: atMs });
      };
      return captureFrames(stream, sendFrame, { base, context, signal });
    },
  };
}
