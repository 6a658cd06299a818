// One recording from the microphone.

import { openMicrophone } from "../client/microphone.js";

const MAX_MS = 29_500;

/**
 * Records until `signal` aborts or the time is up, and leaves the microphone off.
 * Resolves to a Blob, or to null if it was stopped before the microphone opened.
 */
export async function recordUntil(signal, onStart) {
  const inUse = new AbortController();
  try {
    const stream = await openMicrophone(true, inUse.signal);
    if (signal.aborted) return null;
    const recorder = new MediaRecorder(stream);
    signal.addEventListener("abort", () => recorder.stop());
    setTimeout(() => recorder.stop(), MAX_MS);
    recorder.start();
    onStart();
    return await new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  } finally {
    inUse.abort();
  }
}
