// Collects the microphone's samples on the audio thread, and posts them 20 ms at a time.
// A bundled client of any version loads this file from the server, so its messages must stay as they are.

const BLOCK_FRAMES = Math.round(0.02 * sampleRate);
const SILENCE = new Float32Array(128);

class Collector extends AudioWorkletProcessor {
  #block = new Float32Array(BLOCK_FRAMES);
  #filled = 0;

  process([[samples = SILENCE]]) {
    for (const sample of samples) {
      this.#block[this.#filled++] = sample;
      if (this.#filled < BLOCK_FRAMES) continue;
      this.port.postMessage(this.#block);
      this.#filled = 0;
    }
    return true;
  }
}

registerProcessor("voxwire-microphone", Collector);
