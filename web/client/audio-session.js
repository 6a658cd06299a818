// Tells iOS what the page's audio is for. Otherwise the phone's silent switch mutes an AudioContext.

const claims = new Set();
let chosen = "auto";

/** Holds the session until `signal` aborts. "playback" forbids a microphone, so "play-and-record" takes precedence. */
export function claimAudioSession(type, signal) {
  if (signal.aborted) return;
  const claim = { type };
  claims.add(claim);
  signal.addEventListener("abort", () => claims.delete(claim) && apply());
  apply();
}

function apply() {
  const session = globalThis.navigator?.audioSession;
  if (!session || ![chosen, "auto"].includes(session.type)) return; // A type that the page set is left alone.
  const types = [...claims].map(({ type }) => type);
  session.type = chosen = ["play-and-record", "playback"].find((type) => types.includes(type)) ?? "auto";
}
