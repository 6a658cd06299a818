// What the types must allow and refuse. test_bundle.py adds the real client's events, and runs tsc.

import * as voxwire from "voxwire";

const client = await voxwire.connect({ transport: "webrtc", microphone: true, listen: { barge_in: "cancel" } });
client.addEventListener("word", ({ detail }) => detail.text.toUpperCase());
client.addEventListener("speech_stopped", ({ detail }) => detail.speech_ms.toFixed());
(await client.speak("Hello.", { face: { format: "vrm" } }).done).timing?.first_packet_ms.toFixed();
(await client.microphone)?.getAudioTracks();
// @ts-expect-error
await voxwire.connect({ transport: "http" });
// @ts-expect-error
client.speak("Hello.", { format: "mp3" });
// @ts-expect-error
client.addEventListener("word", ({ detail }) => detail.viseme);
// @ts-expect-error It is null if nothing was playing.
(await client.cancel()).heard_text.length;
