// A player that hands audio and visemes to a TalkingHead (npm: @met4citizen/talkinghead), which plays them itself.

import { VoxwireError } from "./error.js";
import { outputLatencyMs } from "./latency.js";
import { SAMPLE_RATE, toMs } from "./pcm.js";
import { silentPlayer } from "./player.js";

export async function openTalkingHead({ talkingHead: head, signal, playhead }) {
  if (typeof head.streamStart !== "function" || !head.armature) {
    throw new VoxwireError("invalid_request", "talkingHead must be a TalkingHead whose showAvatar has finished.");
  }
  const clock = silentPlayer({ playhead, latencyMs: () => outputLatencyMs(head.audioCtx) });
  let unplaced = []; // the visemes whose audio has yet to arrive
  let placed = []; // of {viseme, atMs, durationMs}, on the page's clock
  // The head counts time from when it last began to play, through any short gap and into the next utterance.
  let beganAtMs = null;

  function passVisemes() {
    if (beganAtMs === null || !placed.length) return;
    head.streamAudio({
      visemes: placed.map(({ viseme }) => viseme),
      vtimes: placed.map(({ atMs }) => atMs - beganAtMs),
      vdurations: placed.map(({ durationMs }) => durationMs),
    });
    placed = [];
  }

  const onBegin = () => {
    beganAtMs = performance.now();
    passVisemes();
  };
  const options = { sampleRate: SAMPLE_RATE, lipsyncType: "visemes", waitForAudioChunks: true };
  const start = () => head.streamStart(options, onBegin, () => (beganAtMs = null));
  await head.audioCtx.resume(); // The head may replace its context, which fails if that is still resuming.
  await start();
  if (!head.isStreaming) await start(); // A head that has streamed at another sample rate stops when the rate changes.
  if (signal.aborted) head.streamStop();
  signal.throwIfAborted();
  signal.addEventListener("abort", () => head.streamStop());

  return {
    output: null,
    note(event) {
      if (event.type === "start") unplaced = [];
      if (event.type === "done") head.streamNotifyEnd();
      for (const mark of event.type === "marks" ? event.visemes : []) {
        // The head makes one gesture of each viseme, so a sound that comes in pieces is joined.
        if (unplaced.at(-1)?.viseme === mark.viseme) unplaced.at(-1).end_ms = mark.end_ms;
        else unplaced.push({ ...mark });
      }
    },
    add(packet, pcm) {
      const zeroAtMs = clock.add(packet, pcm) - toMs(packet.offset);
      while (unplaced[0]?.start_ms < toMs(packet.offset + pcm.length)) {
        const { viseme, start_ms: startMs, end_ms: endMs } = unplaced.shift();
        if (viseme !== "sil") placed.push({ viseme, atMs: zeroAtMs + startMs, durationMs: endMs - startMs });
      }
      head.streamAudio({ audio: pcm });
      passVisemes();
    },
    stop() {
      head.streamInterrupt();
      [unplaced, placed, beganAtMs] = [[], [], null];
      return clock.stop();
    },
  };
}
