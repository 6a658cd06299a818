// Keeps an utterance's audio, for saving as a WAV file.

import { SAMPLE_RATE, toPcm } from "../client/pcm.js";
import { Resampler } from "../client/resampler.js";

const LABEL = "AI-generated speech, by voxwire\0";

export class Recording {
  #chunks = [];
  #maxBytes = Infinity;

  get isEmpty() {
    return !this.#chunks.length || !this.#maxBytes;
  }

  /** `pcm` is an Int16Array. */
  add(pcm) {
    this.#chunks.push(pcm);
  }

  /** Leaves whatever follows that moment out of the file. */
  endAt(ms) {
    this.#maxBytes = 2 * Math.round((SAMPLE_RATE * ms) / 1000);
  }

  save(name) {
    const whole = new Blob(this.#chunks);
    const bytes = Math.min(whole.size, this.#maxBytes);
    const u32 = (...values) => Uint32Array.from(values);
    const u16 = (...values) => Uint16Array.from(values);
    const format = [u32(16), u16(1, 1), u32(SAMPLE_RATE, 2 * SAMPLE_RATE), u16(2, 16)];
    const tag = new Blob(["LIST", u32(12 + LABEL.length), "INFOICMT", u32(LABEL.length), LABEL]);
    const parts = ["RIFF", u32(36 + bytes + tag.size), "WAVEfmt ", ...format, "data", u32(bytes), whole.slice(0, bytes), tag];
    const href = URL.createObjectURL(new Blob(parts, { type: "audio/wav" }));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

/** A WebRTC track gives no packets, so its sound is taken as it plays. This node, unlike a worklet, needs no HTTPS. */
export function tap(output, onPcm) {
  const node = output.context.createScriptProcessor(2048, 1, 1);
  const resampler = new Resampler(output.context.sampleRate, SAMPLE_RATE);
  node.onaudioprocess = ({ inputBuffer }) => onPcm(toPcm(resampler.push(inputBuffer.getChannelData(0))));
  output.connect(node).connect(output.context.destination);
}
