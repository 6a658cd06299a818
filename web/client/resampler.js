// Changes the sample rate of a stream. A browser does that only for whole buffers, which would click at every seam.

const ZERO_CROSSINGS = 16; // on each side of the filter's centre
const PASSBAND = 0.92; // as a share of what the lower rate can carry
const PHASES = 512;

/** A windowed sinc filter. It delays the sound by 17 samples of the lower rate. */
export class Resampler {
  #fromRate;
  #toRate;
  #kernels; // one for each position between two input samples
  #held;
  #position = 0; // of the next output in `#held`, in input samples times `#toRate`, so that no error builds up

  constructor(fromRate, toRate) {
    [this.#fromRate, this.#toRate] = [fromRate, toRate];
    if (fromRate === toRate) return;
    const cutoff = PASSBAND * Math.min(1, toRate / fromRate);
    const half = Math.ceil(ZERO_CROSSINGS / cutoff);
    this.#kernels = Array.from({ length: PHASES }, (_, phase) =>
      Float32Array.from({ length: 2 * half }, (_, tap) => weight(tap + 1 - half - phase / PHASES, half, cutoff)),
    );
    this.reset();
  }

  /** Forgets the sound so far, after a jump. */
  reset() {
    if (this.#kernels) this.#held = new Float32Array(this.#kernels[0].length - 1);
  }

  /** Takes and returns a Float32Array. */
  push(samples) {
    if (!this.#kernels) return samples;
    const input = new Float32Array(this.#held.length + samples.length);
    input.set(this.#held);
    input.set(samples, this.#held.length);
    const end = samples.length * this.#toRate;
    const output = new Float32Array(Math.max(0, Math.ceil((end - this.#position) / this.#fromRate)));
    for (let at = 0; at < output.length; at++, this.#position += this.#fromRate) {
      const first = Math.floor(this.#position / this.#toRate);
      const kernel = this.#kernels[Math.floor(((this.#position % this.#toRate) * PHASES) / this.#toRate)];
      let sum = 0;
      for (let tap = 0; tap < kernel.length; tap++) sum += kernel[tap] * input[first + tap];
      output[at] = sum;
    }
    this.#position -= end;
    this.#held = input.slice(samples.length);
    return output;
  }
}

function weight(distance, half, cutoff) {
  const [angle, turn] = [Math.PI * cutoff * distance, (Math.PI * distance) / half];
  const blackman = 0.42 + 0.5 * Math.cos(turn) + 0.08 * Math.cos(2 * turn);
  return cutoff * blackman * (angle ? Math.sin(angle) / angle : 1);
}
