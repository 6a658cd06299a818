// Plays a WebSocket's packets, and tells the playhead when each is heard.

import { followClock } from "./latency.js";
import { SAMPLE_RATE, toFloats, toMs } from "./pcm.js";
import { Resampler } from "./resampler.js";
import { loadWorklet } from "./worklets.js";

export async function openPlayer({ base, context, signal, playhead, wait, emit }) {
  await loadWorklet("player", { base, context, signal });
  const output = new AudioWorkletNode(context, "voxwire-player", { numberOfInputs: 0, outputChannelCount: [1] });
  output.connect(context.destination);
  // The worklet counts in frames of the context, which may run at the device's rate.
  const resampler = new Resampler(SAMPLE_RATE, context.sampleRate);
  const msOf = (frames) => (1000 * frames) / context.sampleRate;
  const framesOf = (ms) => Math.round((context.sampleRate * ms) / 1000);
  const heardAtMs = followClock(context, signal, (slipMs) => playhead.delay(slipMs));
  let isStopped = false;

  output.port.onmessage = ({ data: { id, offset, frame, gapFrames, unbrokenFrames } }) => {
    if (isStopped) return; // The worklet sent this before it was told to stop.
    if (frame === undefined) playhead.pause(id, msOf(offset));
    else playhead.play(id, msOf(offset), heardAtMs(frame / context.sampleRate));
    if (unbrokenFrames) wait.noteUnbroken(msOf(unbrokenFrames));
    if (!gapFrames) return;
    wait.noteUnderrun(msOf(gapFrames));
    emit("underrun", { id, gap_ms: Math.round(msOf(gapFrames)), wait_ms: wait.ms });
  };
  return {
    output,
    add({ id, offset }, pcm) {
      isStopped = false;
      const samples = resampler.push(toFloats(pcm));
      const packet = { id, offset: framesOf(toMs(offset)), samples, waitFrames: framesOf(wait.ms) };
      output.port.postMessage(packet, [samples.buffer]);
    },
    /** Returns when the sound will end: what the worklet has already rendered will still be heard. */
    stop() {
      isStopped = true;
      output.port.postMessage("stop");
      resampler.reset();
      return heardAtMs(context.currentTime);
    },
  };
}

/** Only keeps the time, as if each packet were played as soon as possible. It is for Node, which has no loudspeaker. */
export function silentPlayer({ playhead, latencyMs = () => 0 }) {
  let endsAtMs = 0;
  return {
    output: null,
    /** Returns when the packet starts to play. It is heard `latencyMs` later. */
    add({ id, offset }, pcm) {
      const atMs = Math.max(endsAtMs, performance.now());
      playhead.play(id, toMs(offset), atMs + latencyMs());
      playhead.pause(id, toMs(offset + pcm.length));
      endsAtMs = atMs + toMs(pcm.length);
      return atMs;
    },
    stop: () => (endsAtMs = performance.now()) + latencyMs(),
  };
}
