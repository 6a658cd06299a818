// Opens the user's microphone, explains why it cannot be opened, and turns its sound into frames for a WebSocket.

import { claimAudioSession } from "./audio-session.js";
import { VoxwireError } from "./error.js";
import { toPcm } from "./pcm.js";
import { Resampler } from "./resampler.js";
import { loadWorklet } from "./worklets.js";

export const MICROPHONE_RATE = 16000;
// Without echo cancellation, speech from the loudspeaker would interrupt itself.
export const FOR_A_CALL = { echoCancellation: true, noiseSuppression: true, channelCount: 1 };
const REFUSALS = {
  NotAllowedError: "This page is not allowed to use the microphone. Allow it in the browser's settings for this site.",
  NotFoundError: "There is no microphone.",
  NotReadableError: "The microphone cannot be opened. Is another program using it?",
};

/** Resolves to a MediaStream, which is switched off when `signal` aborts. */
export async function openMicrophone(audio, signal) {
  if (!globalThis.navigator?.mediaDevices) {
    const cause = globalThis.document ? "Browsers allow the microphone only on HTTPS or localhost." : REFUSALS.NotFoundError;
    throw new VoxwireError("microphone", cause);
  }
  claimAudioSession("play-and-record", signal);
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new VoxwireError("microphone", REFUSALS[error.name] ?? `The microphone cannot be used: ${error.message}`);
  });
  const switchOff = () => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) switchOff(); // The user may answer the browser's question long after it was asked.
  signal.addEventListener("abort", switchOff);
  return stream;
}

/** Calls `onFrame` with an Int16Array for each 20 ms of the stream, until `signal` aborts. */
export async function captureFrames(stream, onFrame, { base, context, signal }) {
  await loadWorklet("microphone", { base, context, signal });
  const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const collector = new AudioWorkletNode(context, "voxwire-microphone", mono);
  const resampler = new Resampler(context.sampleRate, MICROPHONE_RATE);
  collector.port.onmessage = ({ data }) => signal.aborted || onFrame(toPcm(resampler.push(data)));
  const source = context.createMediaStreamSource(stream);
  source.connect(collector);
  signal.addEventListener("abort", () => source.disconnect());
}
