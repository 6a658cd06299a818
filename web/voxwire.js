// The voxwire client: one API over WebSocket and WebRTC. Only this module's exports are public.

import { claimAudioSession } from "./client/audio-session.js";
import { VoxwireError } from "./client/error.js";
import { FOR_A_CALL, openMicrophone } from "./client/microphone.js";
import { SAMPLE_RATE } from "./client/pcm.js";
import { Playhead } from "./client/playhead.js";
import { MAX_WAIT_MS } from "./client/wait.js";
import { openWebRtc } from "./client/webrtc.js";
import { openWebSocket } from "./client/websocket.js";

export { VoxwireError };

const TRANSPORTS = { websocket: openWebSocket, webrtc: openWebRtc };
const CONNECT_TIMEOUT_MS = 10_000;
const TICK_MS = 10; // a timer, since animation frames stop in a hidden tab
const MAX_PIECE_CHARS = 8000; // a data channel's messages hold 64 kB
const NEEDS_MICROPHONE = "listen needs a microphone: connect with microphone: true.";

/** Call it from a click or a key press: browsers allow sound only then. */
export async function connect({
  url = whereThisCameFrom(),
  transport = "websocket",
  token,
  talkingHead,
  microphone = false,
  listen,
  minWaitMs = 0,
} = {}) {
  if (!Object.hasOwn(TRANSPORTS, transport)) {
    throw new VoxwireError("invalid_request", `transport must be "websocket" or "webrtc", got "${transport}"`);
  }
  if (talkingHead && transport !== "websocket") {
    throw new VoxwireError("invalid_request", 'A TalkingHead plays the audio itself, so transport must be "websocket".');
  }
  if (microphone && microphone !== true && !microphone.getAudioTracks?.().length) {
    throw new VoxwireError("invalid_request", "microphone must be true, or a MediaStream that has an audio track.");
  }
  if (listen && !microphone) throw new VoxwireError("invalid_request", NEEDS_MICROPHONE);
  if (!(Number.isFinite(minWaitMs) && minWaitMs >= 0 && minWaitMs <= MAX_WAIT_MS)) {
    throw new VoxwireError("invalid_request", `minWaitMs must be a number from 0 to ${MAX_WAIT_MS}, got ${minWaitMs}`);
  }
  return Client._open(TRANSPORTS[transport], { base: baseOf(url), token, talkingHead, microphone, listen, minWaitMs });
}

/** A bundle or a file on a disk may have no address. */
function whereThisCameFrom() {
  return /^https?:/.test(import.meta.url) ? new URL(".", import.meta.url) : undefined;
}

function baseOf(url) {
  let base = null;
  try {
    if (url !== undefined) base = new URL(String(url).replace(/^ws(s?):/, "http$1:"), globalThis.location?.href);
  } catch {} // It is refused below.
  if (!/^https?:$/.test(base?.protocol)) {
    throw new VoxwireError("invalid_request", `url must be the server's, like "http://127.0.0.1:8091", got ${url}`);
  }
  base.pathname = base.pathname.replace(/\/?$/, "/");
  return base;
}

class Client extends EventTarget {
  /** The server's `ready` event. */
  ready = null;
  /** An AudioNode that carries what is heard, for recording or analysis. Node and a TalkingHead have none. */
  output = null;
  /** On WebRTC, the address that a backend controls this call through. */
  callUrl = null;
  /** With `microphone`, a promise of its MediaStream. It resolves once the server listens, or rejects with the cause. */
  microphone = null;

  #context;
  #closing = new AbortController();
  #link = null;
  #playhead = new Playhead((type, detail) => this.#onHeard(type, detail));
  #timer = setInterval(() => this.#playhead.tick(performance.now()), TICK_MS);
  #open = new Map(); // id → how to settle its `done`
  #times = new Map(); // id → {askedMs, packetMs}, until it is heard
  #answers = { cancel: [], listen: [] }; // how to settle the promises of those messages, in the order of asking
  #isReady = deferred();
  #lost = null;
  #farewell = null; // the message of the server's latest event, if that was an error about the whole session

  static async _open(openLink, options) {
    const client = new Client();
    await client.#connect(openLink, options);
    if (options.microphone) client.#startListening(options);
    return client;
  }

  /** Queue an utterance. With `more: true`, follow it with `append`s and an `end`. */
  speak(text = "", { more = false, ...options } = {}) {
    const id = `js-${Math.random().toString(36).slice(2)}`;
    const refusal = this.#refusalOfLong(text) ?? this.#link.refusalOfFormat?.(options.format);
    const send = (message) => refusal || this.#send(message);
    const append = (piece) => {
      for (let at = 0; at < piece.length; at += MAX_PIECE_CHARS) {
        send({ type: "append", id, text: piece.slice(at, at + MAX_PIECE_CHARS) });
      }
    };
    const askedMs = performance.now();
    const isLong = text.length > MAX_PIECE_CHARS;
    const opening = isLong ? { text: "", more: true } : { text, more };
    send({ marks: true, ...options, sample_rate: SAMPLE_RATE, type: "speak", id, ...opening });
    const done = deferred();
    this.#open.set(id, done);
    this.#times.set(id, { askedMs });
    const refused = { type: "done", id, reason: "error", audio_ms: 0, timing: null, error: refusal };
    if (refusal) queueMicrotask(() => this.#onEvent(refused));
    const end = () => void send({ type: "end", id });
    if (isLong) append(text);
    if (isLong && !more) end();
    return { id, done: done.promise, append, end, flush: () => void send({ type: "flush", id }) };
  }

  /** Stop everything. Resolves to the `cancelled` event, whose `heard_text` is what the listener got to hear. */
  async cancel() {
    const position = this.#link.interrupt([...this.#open.keys()]);
    const all = this.#ask({ type: "cancel" });
    // Only this end knows how far the loudspeaker had got.
    const exact = position && this.#ask({ type: "cancel", id: position.id, played_ms: Math.round(position.ms) });
    return (await Promise.all([all, exact ?? all]))[1];
  }

  /** Change how the server listens. Resolves to the `listening` event, which has all the options as they now stand. */
  async listen(options = {}) {
    if (!this.microphone) throw new VoxwireError("invalid_request", NEEDS_MICROPHONE);
    await this.microphone;
    return this.#askToListen(options);
  }

  /** The face's weights by name, for the instant being heard. It needs `face` among the options of `speak`. */
  face() {
    return this.#playhead.face(performance.now());
  }

  close() {
    // Nobody need be waiting for an utterance that was cut on purpose, and Node exits on an unhandled rejection.
    for (const { promise } of this.#open.values()) promise.catch(() => {});
    this.#end(new VoxwireError("connection", "The connection was closed."), false);
  }

  /** The server gets a long text in pieces, so it would begin to speak, and then refuse it with a partial count. */
  #refusalOfLong(text) {
    const limit = this.ready.limits.max_text_chars;
    const chars = text.length > Math.max(limit, MAX_PIECE_CHARS) ? [...text].length : 0;
    if (chars <= limit || this.#lost) return null;
    return { code: "too_large", message: `the text has ${chars} characters, and the limit is ${limit}` };
  }

  async #connect(openLink, options) {
    const { base, microphone } = options;
    let stage = "The browser did not allow sound. Connect from a click or a key press.";
    const deadline = setTimeout(() => this.#end(new VoxwireError("connection", stage), false), CONNECT_TIMEOUT_MS);
    const opening = async () => {
      claimAudioSession(microphone ? "play-and-record" : "playback", this.#closing.signal);
      // Firefox cancels only the echo of a context that runs at the device's own rate.
      this.#context = globalThis.AudioContext && new AudioContext(microphone ? {} : { sampleRate: SAMPLE_RATE });
      await this.#context?.resume();
      stage = `voxwire at ${base} did not answer within ${CONNECT_TIMEOUT_MS / 1000} s.`;
      this.#link = await openLink({
        ...options,
        context: this.#context,
        signal: this.#closing.signal,
        playhead: this.#playhead,
        ifStuck: (message) => (stage = message),
        cancel: (id) => this.#lost || this.#ask({ type: "cancel", id }).catch(() => {}),
        onEvent: (event) => this.#onEvent(event),
        emit: (type, detail) => this.#emit(type, detail),
        onLost: (error) => this.#onLost(error),
      });
      ({ output: this.output, callUrl: this.callUrl = null } = this.#link);
    };
    try {
      await Promise.all([opening(), this.#isReady.promise]);
    } catch (error) {
      this.#end(error, false);
      throw this.#lost;
    } finally {
      clearTimeout(deadline);
    }
  }

  /** Speech never waits for this, since the user may leave the browser's question unanswered. */
  #startListening({ microphone, listen }) {
    const giveUp = new AbortController();
    const { signal } = giveUp;
    this.#closing.signal.addEventListener("abort", () => giveUp.abort());
    const report = ({ code, message }) => this.#lost || this.#emit("error", { type: "error", code, message, about: "microphone" });
    const opening = async () => {
      await new Promise((resolve) => setTimeout(resolve)); // The caller first gets the client, and adds its listeners.
      signal.throwIfAborted();
      const stream = microphone === true ? await openMicrophone(FOR_A_CALL, signal) : microphone;
      const gone = { code: "microphone", message: "The microphone was unplugged, or the page may no longer use it." };
      stream.getAudioTracks()[0].addEventListener("ended", () => report(gone), { signal });
      await this.#askToListen(listen);
      await this.#link.sendMicrophone(stream, signal);
      return stream;
    };
    this.microphone = opening().catch((cause) => {
      giveUp.abort();
      const error = cause instanceof VoxwireError ? cause : new VoxwireError("microphone", cause.message);
      report(error);
      throw this.#lost ?? error;
    });
    this.microphone.catch(() => {}); // A caller may listen for the event instead.
  }

  #askToListen(options) {
    return this.#ask({ ...options, ...this.#link.listenOptions, type: "listen" });
  }

  #onHeard(type, { atMs, ...detail }) {
    const { askedMs, packetMs } = this.#times.get(detail.id) ?? {};
    if (type === "began" && askedMs !== undefined) {
      Object.assign(detail, { first_packet_ms: packetMs - askedMs, to_ear_ms: atMs - askedMs });
    }
    if (type === "ended") this.#times.delete(detail.id);
    this.#emit(type, detail);
  }

  #onLost(error) {
    const farewell = this.#farewell && `The server closed the connection: ${this.#farewell}.`;
    this.#end(farewell ? new VoxwireError("connection", farewell) : error, true);
  }

  #onEvent(event) {
    const isAboutSession = event.type === "error" && !event.id && !event.about && event.code !== "invalid_request";
    this.#farewell = isAboutSession ? event.message : null;
    if (event.type === "ready") {
      this.ready = event;
      this.#isReady.resolve();
    } else if (event.type === "error" && !this.ready) {
      this.#end(new VoxwireError(event.code, event.message), false);
    } else if (event.type === "error" && event.about === "listen") {
      this.#answers.listen.shift()?.reject(new VoxwireError(event.code, event.message));
    } else if (event.type === "listening") {
      this.#answers.listen.shift()?.resolve(event);
    } else if (event.type === "start" && this.#times.has(event.id)) {
      this.#times.get(event.id).packetMs = performance.now();
    } else if (event.type === "done") {
      if (!this.#playhead.has(event.id)) this.#times.delete(event.id);
      const done = this.#open.get(event.id);
      this.#open.delete(event.id);
      if (event.error) done?.reject(new VoxwireError(event.error.code, event.error.message));
      else done?.resolve(event);
    } else if (event.type === "cancelled" && event.cause !== "speech") {
      this.#answers.cancel.shift()?.resolve(event);
    }
    this.#playhead.note(event);
    this.#emit(event.type, event);
  }

  #ask(message) {
    this.#send(message);
    const answer = deferred();
    this.#answers[message.type].push(answer);
    return answer.promise;
  }

  #send(message) {
    if (this.#lost) throw this.#lost;
    this.#link.send(message);
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #end(error, isUnexpected) {
    if (this.#lost) return;
    this.#lost = error;
    clearInterval(this.#timer);
    this.#playhead.clear();
    this.#closing.abort();
    this.#context?.close();
    const waiters = [this.#isReady, ...this.#open.values(), ...Object.values(this.#answers).flat()];
    for (const waiter of waiters) waiter.reject(error);
    this.#emit("close", isUnexpected ? error : null);
  }
}

function deferred() {
  const result = {};
  result.promise = new Promise((resolve, reject) => Object.assign(result, { resolve, reject }));
  return result;
}
