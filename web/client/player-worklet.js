// Plays queued samples back to back on the audio thread, and reports when each stretch starts and stops.
// A bundled client of any version loads this file from the server, so its messages must stay as they are.

const PREBUFFER_FRAMES = 0.05 * sampleRate;
const FADE_FRAMES = 0.01 * sampleRate;

class Player extends AudioWorkletProcessor {
  #queue = []; // of {id, offset, samples}
  #fade = new Float32Array(0);
  #playing = null; // the {id, offset} of the next sample, while there is no gap
  #resumeAt = 0;

  constructor() {
    super();
    this.port.onmessage = ({ data }) => (data === "stop" ? this.#stop() : this.#add(data));
  }

  process(_, [[output]]) {
    let filled = Math.min(this.#fade.length, output.length);
    output.set(this.#fade.subarray(0, filled));
    this.#fade = this.#fade.subarray(filled);
    while (filled < output.length && this.#queue.length && currentFrame >= this.#resumeAt) {
      const { id, offset } = this.#queue[0];
      if (this.#playing?.id !== id) this.port.postMessage({ id, offset, frame: currentFrame + filled });
      const count = this.#read(output.subarray(filled));
      this.#playing = { id, offset: offset + count };
      filled += count;
    }
    if (filled < output.length && this.#playing) {
      this.port.postMessage(this.#playing);
      this.#playing = null;
    }
    return true;
  }

  #add(packet) {
    if (!this.#playing && !this.#queue.length) this.#resumeAt = currentFrame + PREBUFFER_FRAMES;
    this.#queue.push(packet);
  }

  /** From the first packet only. */
  #read(target) {
    const packet = this.#queue[0];
    const count = Math.min(packet.samples.length, target.length);
    target.set(packet.samples.subarray(0, count));
    packet.samples = packet.samples.subarray(count);
    packet.offset += count;
    if (!packet.samples.length) this.#queue.shift();
    return count;
  }

  #stop() {
    if (this.#playing) {
      const tail = new Float32Array(FADE_FRAMES);
      for (let filled = 0; filled < tail.length && this.#queue.length; ) filled += this.#read(tail.subarray(filled));
      this.#fade = tail.map((sample, index) => sample * (1 - index / tail.length));
    }
    this.#queue = [];
    this.#playing = null;
  }
}

registerProcessor("voxwire-player", Player);
