// Says when sound in an audio graph reaches the loudspeaker.

// Firefox on Linux can freeze the tab for good when it is asked for the latency while PulseAudio is fetching sound.
const canAsk = !/Linux.*Firefox\//.test(globalThis.navigator?.userAgent ?? "");

export const outputLatencyMs = (context) => (canAsk ? 1000 * (context.outputLatency ?? 0) : 0);

const SLIP_CHECK_MS = 50;
const MIN_SLIP_MS = 20; // The context's timestamps jitter by less than this.

/**
 * Returns a `heardAtMs` for one context, and reports each slip of its clock against the page's. A sound card slips when
 * a busy machine starves it, and whatever was to be heard then comes that much later.
 */
export function followClock(context, signal, onSlip) {
  if (!canAsk) return (timeS) => heardAtMs(context, timeS);
  let originMs = null;
  function check(minSlipMs) {
    const nowOriginMs = heardAtMs(context, 0);
    if (originMs !== null && Math.abs(nowOriginMs - originMs) < minSlipMs) return;
    if (originMs !== null) onSlip(nowOriginMs - originMs);
    originMs = nowOriginMs;
  }
  const timer = setInterval(check, SLIP_CHECK_MS, MIN_SLIP_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return (timeS) => {
    check(0);
    return originMs + 1000 * timeS;
  };
}

/** When the loudspeaker reaches that time of the context, on the page's clock. */
function heardAtMs(context, timeS) {
  const { contextTime, performanceTime } = canAsk ? context.getOutputTimestamp() : {};
  if (performanceTime) return performanceTime + 1000 * (timeS - contextTime);
  return performance.now() + 1000 * (timeS - context.currentTime) + outputLatencyMs(context);
}
