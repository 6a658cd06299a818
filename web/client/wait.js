// Decides how long the player waits between a first packet and playing it.

export const MAX_WAIT_MS = 1000;
const MARGIN_MS = 20;
const HALF_LIFE_MS = 10_000; // of speech that plays with no underrun
const FAR_HANDSHAKE_MS = 100;
const FAR_WAIT_MS = 50;

/** A first packet holds 80 ms or more, which covers the wait for the second. So this starts at nothing, and learns. */
export class Wait {
  #minMs;
  #learnedMs = 0;
  #onChange;

  constructor(minMs, onChange) {
    [this.#minMs, this.#onChange] = [minMs, onChange];
  }

  get ms() {
    return Math.max(this.#minMs, Math.round(this.#learnedMs));
  }

  /** TCP starts slowly, so a distant server's second packet comes a round trip after its first. */
  noteHandshake(ms) {
    this.#learnedMs = ms > FAR_HANDSHAKE_MS ? FAR_WAIT_MS : 0;
    this.#onChange(this.ms);
  }

  /** A gap includes the wait at its end, so it is as long as the wait that would have prevented it. */
  noteUnderrun(gapMs) {
    this.#learn(Math.min(MAX_WAIT_MS, Math.max(this.#learnedMs, gapMs + MARGIN_MS)));
  }

  noteUnbroken(ms) {
    this.#learn(this.#learnedMs * 0.5 ** (ms / HALF_LIFE_MS));
  }

  #learn(ms) {
    const beforeMs = this.ms;
    this.#learnedMs = ms;
    if (this.ms !== beforeMs) this.#onChange(this.ms);
  }
}
