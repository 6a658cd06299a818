// Decodes one utterance's Opus packets with the browser's own decoder.

import { SAMPLE_RATE, toPcm } from "./pcm.js";

const PACKET_US = 20_000;
const CANNOT = 'This browser cannot decode Opus. Leave out format: "opus", or use WebRTC.';

/** The error for a `speak` whose format cannot be played here, or null. */
export function refusalOfFormat(format) {
  if ((format ?? "s16le") === "s16le" || (format === "opus" && globalThis.AudioDecoder)) return null;
  if (format !== "opus") return { code: "unsupported", message: `voxwire.js plays only "s16le" and "opus", got "${format}"` };
  const inNode = 'There is no AudioDecoder here to decode Opus. Leave out format: "opus".';
  return { code: "unsupported", message: globalThis.document ? CANNOT : inNode };
}

/** `onPcm` gets an Int16Array a moment after each packet. After `onFailure`, the remaining packets are dropped. */
export function openOpusDecoder(onPcm, onFailure) {
  const decoder = new AudioDecoder({
    output(audio) {
      const samples = new Float32Array(audio.numberOfFrames);
      audio.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
      audio.close();
      onPcm(toPcm(samples));
    },
    error({ name, message }) {
      if (name === "NotSupportedError") onFailure({ code: "unsupported", message: CANNOT });
      else onFailure({ code: "internal", message: `The browser failed to decode the Opus audio: ${message}` });
    },
  });
  decoder.configure({ codec: "opus", sampleRate: SAMPLE_RATE, numberOfChannels: 1 });
  let packets = 0;
  const isOpen = () => decoder.state === "configured";
  return {
    add(data) {
      if (isOpen()) decoder.decode(new EncodedAudioChunk({ type: "key", timestamp: PACKET_US * packets++, data }));
    },
    /** Resolves when the last packet has been decoded. */
    async finish() {
      await decoder.flush().catch(() => {}); // `onFailure` has the cause.
      if (isOpen()) decoder.close();
    },
  };
}
