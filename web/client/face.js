// The frames of one utterance's face, and the pose between them.

const REST_MS = 80; // how long the mouth takes to close when its audio stops early

export class FaceTrack {
  #names = [];
  #fps = 0;
  #frames = [];
  #first = 0; // how many frames have been dropped

  add({ names, fps, values }) {
    this.#names = names ?? this.#names;
    this.#fps = fps;
    this.#frames.push(...values);
  }

  /** The weights by name at that time of the utterance, if its audio stopped there `stoppedForMs` ago. */
  at(ms, stoppedForMs) {
    const last = this.#frames.length - 1;
    const position = Math.max(0, (ms * this.#fps) / 1000 - this.#first);
    const index = Math.min(Math.floor(position), last);
    const [before, after] = [this.#frames[index], this.#frames[Math.min(index + 1, last)]];
    // WebRTC does not say when audio runs out, but the frames run out with it.
    const overdueMs = Math.max(0, (1000 * (position - last - 1)) / this.#fps);
    const rest = Math.min(1, (stoppedForMs + overdueMs) / REST_MS);
    const weight = (name, at) => mix(mix(before[at], after[at], position - index), name === "sil" ? 1 : 0, rest);
    return Object.fromEntries(this.#names.map((name, at) => [name, weight(name, at)]));
  }

  /** Drops the frames from before that time. */
  forget(ms) {
    const count = Math.min(Math.floor((ms / 1000) * this.#fps) - this.#first, this.#frames.length - 1);
    if (count < this.#fps) return;
    this.#frames.splice(0, count);
    this.#first += count;
  }
}

function mix(from, to, share) {
  return from + share * (to - from);
}
