// One recording from the microphone.

const MAX_MS = 29_500;
const REFUSALS = {
  NotAllowedError: "This page is not allowed to use the microphone. Allow it in the browser's settings for this site.",
  NotFoundError: "There is no microphone.",
  NotReadableError: "The microphone cannot be opened. Is another program using it?",
};

/**
 * Records until `signal` aborts or the time is up, and leaves the microphone off.
 * Resolves to a Blob, or to null if it was stopped before the microphone opened.
 */
export async function recordUntil(signal, onStart) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on HTTPS or localhost.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? `The microphone cannot be used: ${error.message}`);
  });
  try {
    if (signal.aborted) return null;
    const recorder = new MediaRecorder(stream);
    signal.addEventListener("abort", () => recorder.stop());
    setTimeout(() => recorder.stop(), MAX_MS);
    recorder.start();
    onStart();
    return await new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}
