// Plays queued samples back to back on the audio thread, and reports when each stretch starts and stops.
// A bundled client of any version loads this file from the server, so its messages may only gain fields.

const FIXED_WAIT_FRAMES = 0.05 * sampleRate; // for a client whose packets name no wait
const FADE_FRAMES = Math.round(0.01 * sampleRate);
const EDGE_FRAMES = Math.round(0.001 * sampleRate);
const AUDIBLE_LEVEL = 0.005;

class Player extends AudioWorkletProcessor {
  #queue = []; // of {id, offset, samples, waitFrames}
  #fade = new Float32Array(0);
  #playing = null; // the {id, offset} of the next sample, while there is no gap
  #resumeAt = 0;
  #unbrokenFrames = 0;
  #endsInSound = false; // of the latest packet
  // The {id, frame} where the audio ran out in the middle of a sound. A gap in silence, as when the next sentence has
  // yet to be written, is no underrun.
  #cut = null;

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
      if (this.#playing?.id !== id) this.#reportStart(id, offset, currentFrame + filled);
      const count = this.#read(output.subarray(filled));
      this.#playing = { id, offset: offset + count };
      this.#unbrokenFrames += count;
      filled += count;
    }
    if (filled < output.length && this.#playing) {
      this.port.postMessage({ ...this.#playing, unbrokenFrames: this.#unbrokenFrames });
      this.#cut = this.#endsInSound ? { id: this.#playing.id, frame: currentFrame + filled } : null;
      this.#unbrokenFrames = 0;
      this.#playing = null;
    }
    return true;
  }

  #reportStart(id, offset, frame) {
    this.port.postMessage({ id, offset, frame, gapFrames: this.#cut?.id === id ? frame - this.#cut.frame : 0 });
    this.#cut = null;
  }

  #add(packet) {
    if (!this.#playing && !this.#queue.length) this.#resumeAt = currentFrame + (packet.waitFrames ?? FIXED_WAIT_FRAMES);
    this.#endsInSound = packet.samples.subarray(-EDGE_FRAMES).some((sample) => Math.abs(sample) > AUDIBLE_LEVEL);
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
    this.#playing = this.#cut = null;
  }
}

registerProcessor("voxwire-player", Player);
