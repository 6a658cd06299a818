// Loads the scripts that run on the audio thread.

import { VoxwireError, whyUnreachable } from "./error.js";

// A bundler finds a file only where its name is written out like this.
const BESIDE = {
  player: () => new URL("player-worklet.js", import.meta.url),
  microphone: () => new URL("microphone-worklet.js", import.meta.url),
};

/** A worklet lies beside this file. Some bundlers copy it and others do not, so a bundle asks the server first. */
export async function loadWorklet(name, { base, context, signal }) {
  if (!context.audioWorklet) {
    throw new VoxwireError(
      "unsupported",
      "Browsers play WebSocket audio only on HTTPS or localhost. Open the page there, or use WebRTC.",
    );
  }
  const onServer = new URL(`client/${name}-worklet.js`, base);
  const fromServer = () => context.audioWorklet.addModule(onServer);
  const fromBeside = async () => context.audioWorklet.addModule(BESIDE[name]());
  const isBundled = !import.meta.url?.endsWith("/client/worklets.js");
  try {
    await (isBundled ? fromServer().catch(fromBeside) : fromBeside().catch(fromServer));
  } catch {
    throw await whyUnreachable(base, signal, `Cannot load ${onServer}. Does this page's Content-Security-Policy allow it?`);
  }
  signal.throwIfAborted();
}
