// Audio over a WebSocket, played by an AudioWorklet.

import { unreachable, VoxwireError } from "./error.js";

export async function openWebSocket({ base, token, context, signal, playhead, ifStuck, onEvent, onAudio, onLost }) {
  if (!context.audioWorklet) {
    throw new VoxwireError(
      "unsupported",
      "Browsers play WebSocket audio only on HTTPS or localhost. Open the page there, or use WebRTC.",
    );
  }
  ifStuck(unreachable(base).message);
  await context.audioWorklet.addModule(new URL("player-worklet.js", import.meta.url)).catch(() => {
    throw unreachable(base);
  });
  signal.throwIfAborted();
  const player = new AudioWorkletNode(context, "voxwire-player", { numberOfInputs: 0, outputChannelCount: [1] });
  player.connect(context.destination);
  player.port.onmessage = ({ data: { id, offset, frame } }) => {
    const ms = (1000 * offset) / context.sampleRate;
    if (frame === undefined) playhead.pause(id, ms);
    else playhead.play(id, ms, heardAtMs(context, frame / context.sampleRate));
  };

  const query = token ? `?${new URLSearchParams({ token })}` : ""; // A WebSocket cannot carry a header.
  const socket = new WebSocket(new URL(`v1/stream${query}`, base).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  signal.addEventListener("abort", () => socket.close());
  const stopped = new Set(); // cancelled here, while their audio may still be on its way
  let speaking = null;
  let wasOpen = false;
  socket.onopen = () => (wasOpen = true);
  socket.onclose = () =>
    onLost(wasOpen ? new VoxwireError("connection", "The server closed the connection.") : unreachable(base));
  socket.onmessage = ({ data }) => {
    if (typeof data === "string") {
      const event = JSON.parse(data);
      if (event.type === "start") speaking = stopped.has(event.id) ? null : { id: event.id, offset: 0 };
      if (event.type === "done") stopped.delete(event.id);
      if (!stopped.has(event.id) || event.type === "cancelled") onEvent(event);
    } else if (speaking) {
      const pcm = new Int16Array(data);
      const samples = Float32Array.from(pcm, (sample) => sample / 32768);
      player.port.postMessage({ ...speaking, samples }, [samples.buffer]);
      speaking.offset += pcm.length;
      onAudio({ id: speaking.id, pcm });
    }
  };

  return {
    output: player,
    send: (text) => socket.send(text),
    interrupt(openIds) {
      // What the worklet has already rendered will still be heard.
      const position = playhead.position(heardAtMs(context, context.currentTime));
      player.port.postMessage("stop");
      speaking = null;
      for (const id of openIds) stopped.add(id);
      playhead.clear();
      return position;
    },
  };
}

/** When the loudspeaker reaches that time of the context, on the page's clock. */
function heardAtMs(context, timeS) {
  const { contextTime, performanceTime } = context.getOutputTimestamp();
  if (performanceTime) return performanceTime + 1000 * (timeS - contextTime);
  return performance.now() + 1000 * (timeS - context.currentTime + (context.outputLatency ?? 0));
}
