// Says when sound in an audio graph reaches the loudspeaker.

// Firefox on Linux can freeze the tab for good when it is asked for the latency while PulseAudio is fetching sound.
const canAsk = !/Linux.*Firefox\//.test(globalThis.navigator?.userAgent ?? "");

export const outputLatencyMs = (context) => (canAsk ? 1000 * (context.outputLatency ?? 0) : 0);

/** When the loudspeaker reaches that time of the context, on the page's clock. */
export function heardAtMs(context, timeS) {
  const { contextTime, performanceTime } = canAsk ? context.getOutputTimestamp() : {};
  if (performanceTime) return performanceTime + 1000 * (timeS - contextTime);
  return performance.now() + 1000 * (timeS - context.currentTime) + outputLatencyMs(context);
}
