// Keeps what a player has been given, so that speech can stop while the user speaks, and go on from an earlier word.

import { toSamples } from "./pcm.js";
import { REWIND_MS } from "./playhead.js";

const FADE_IN_SAMPLES = toSamples(5);

/** Stands in front of a player, which only knows how to play and how to drop everything. */
export class Tape {
  #player;
  #playhead;
  #utterances = new Map(); // id → {packets, visemes, isDone}, in order. The server bounds how far ahead they run.
  #pausedAt = null; // the playhead's position
  #isPaused = false;

  constructor(player, playhead) {
    [this.#player, this.#playhead] = [player, playhead];
  }

  note(event) {
    if (event.type === "start") this.#utterances.set(event.id, { packets: [], visemes: [], isDone: false });
    const utterance = this.#utterances.get(event.id);
    if (!utterance) return;
    if (event.type === "marks") utterance.visemes.push(...event.visemes);
    if (event.type === "done") utterance.isDone = true;
    if (!this.#isPaused) this.#player.note?.(event);
  }

  add({ id, offset }, pcm) {
    if (!this.#isPaused) this.#player.add({ id, offset }, pcm);
    this.#utterances.get(id).packets.push({ offset, pcm: pcm.slice() }); // The page gets the original.
    this.#forgetHeard();
  }

  /** Returns where the listener is, or null if there was nothing to hear. */
  pause() {
    if (!this.#isPaused) this.#pausedAt = this.#playhead.stopAt(this.#player.stop());
    this.#isPaused = true;
    return this.#pausedAt;
  }

  /** Goes back to that point if the listener had passed it, and otherwise goes on from where they were. */
  resume(id, ms) {
    if (!this.#isPaused) return;
    const stop = this.#pausedAt;
    [this.#isPaused, this.#pausedAt] = [false, null];
    const ids = [...this.#utterances.keys()].filter((id) => this.#playhead.has(id));
    // Utterances before the one that was cut have been heard to their end.
    for (const each of ids.slice(Math.max(0, ids.indexOf(stop?.id)))) {
      this.#replay(each, each === stop?.id ? Math.min(stop.ms, each === id ? ms : Infinity) : 0);
    }
  }

  /** Drops all audio, and returns where the listener was. A pause goes on until the server ends it. */
  clear() {
    const position = this.#isPaused ? this.#pausedAt : this.#playhead.position(this.#player.stop());
    this.#pausedAt = null;
    this.#utterances.clear();
    this.#playhead.clear();
    return position;
  }

  #replay(id, fromMs) {
    const { packets, visemes, isDone } = this.#utterances.get(id);
    const from = toSamples(fromMs);
    this.#player.note?.({ type: "start", id });
    this.#player.note?.({ type: "marks", id, visemes: visemes.filter(({ end_ms: endMs }) => endMs > fromMs) });
    for (const { offset, pcm } of packets.filter(({ offset, pcm }) => offset + pcm.length > from)) {
      if (offset > from || !from) this.#player.add({ id, offset }, pcm);
      else this.#player.add({ id, offset: from }, fadedIn(pcm.subarray(from - offset)));
    }
    if (isDone) this.#player.note?.({ type: "done", id });
  }

  #forgetHeard() {
    for (const id of this.#utterances.keys()) {
      if (this.#playhead.has(id)) break;
      this.#utterances.delete(id);
    }
    const position = this.#playhead.position(performance.now());
    const { packets = [], visemes = [] } = this.#utterances.get(position?.id) ?? {};
    while (packets[1]?.offset < toSamples(position?.ms - REWIND_MS)) packets.shift();
    while (visemes[0]?.end_ms < position?.ms - REWIND_MS) visemes.shift();
  }
}

function fadedIn(pcm) {
  return pcm.map((sample, at) => sample * Math.min(1, at / FADE_IN_SAMPLES));
}
