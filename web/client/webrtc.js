// Audio over a WebRTC track, controlled by a data channel.

import { unreachable, VoxwireError } from "./error.js";

const STATS_MS = 200;
const GATHER_TIMEOUT_MS = 2000;
const OPUS_DELAY_MS = 6.5;

export async function openWebRtc({ base, token, context, signal, playhead, ifStuck, onEvent, onLost }) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const request = (url, options) =>
    fetch(url, { signal, headers, ...options }).catch(() => {
      throw unreachable(base);
    });
  const endpoint = new URL("v1/webrtc", base);
  ifStuck(unreachable(base).message);
  const iceServers = iceServersIn((await request(endpoint, { method: "OPTIONS" })).headers.get("Link"));
  const peer = new RTCPeerConnection({ iceServers, bundlePolicy: "max-bundle" });
  signal.addEventListener("abort", () => peer.close());
  const { receiver } = peer.addTransceiver("audio", { direction: "recvonly" });
  const channel = peer.createDataChannel("voxwire");
  const delay = watchDelay(receiver, signal);

  channel.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "playing") {
      playhead.play(event.id, event.audio_ms, performance.now() + delay.ms + 1000 * (context.outputLatency ?? 0));
    }
    onEvent(event);
  };
  const blocked =
    "The WebRTC call did not connect. UDP may be blocked, or the server may need webrtc.public_address " +
    "or a TURN server. WebSocket works without them.";
  channel.onclose = () => onLost(new VoxwireError("connection", "The server ended the call."));
  peer.onconnectionstatechange = () => {
    if (peer.connectionState === "failed") onLost(new VoxwireError("connection", blocked));
  };

  await peer.setLocalDescription();
  // Without STUN or TURN there is nothing to wait for: the server learns our address from our probes.
  if (iceServers.length) await gathered(peer);
  const offer = { headers: { ...headers, "Content-Type": "application/sdp" }, body: peer.localDescription.sdp };
  const response = await request(endpoint, { method: "POST", ...offer });
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({}));
    throw new VoxwireError(error?.code ?? "connection", error?.message ?? `The server answered ${response.status}.`);
  }
  // By its last part, so that it holds behind a proxy that adds a prefix.
  const callUrl = `${endpoint}/${response.headers.get("Location").split("/").pop()}`;
  const hangUp = () => fetch(callUrl, { method: "DELETE", headers, keepalive: true }).catch(() => {});
  signal.addEventListener("abort", hangUp);
  addEventListener("pagehide", hangUp, { signal });
  ifStuck(blocked);
  await peer.setRemoteDescription({ type: "answer", sdp: await response.text() });

  // An element, not the context, plays it: that is the path that echo cancellation listens to.
  const element = new Audio();
  element.srcObject = new MediaStream([receiver.track]);
  signal.addEventListener("abort", () => (element.srcObject = null));
  await element.play();

  return {
    callUrl,
    output: context.createMediaStreamSource(element.srcObject),
    send: (text) => channel.send(text),
    interrupt: () => null, // The server stops the track, and knows what it had sent.
  };
}

/** How long audio now waits between arriving and being played. */
function watchDelay(receiver, signal) {
  const delay = { ms: 40 };
  let last = { jitterBufferDelay: 0, jitterBufferEmittedCount: 0 };
  const timer = setInterval(async () => {
    for (const stats of (await receiver.getStats()).values()) {
      if (stats.type !== "inbound-rtp") continue;
      const emitted = stats.jitterBufferEmittedCount - last.jitterBufferEmittedCount;
      if (!(emitted > 0)) continue;
      delay.ms = (1000 * (stats.jitterBufferDelay - last.jitterBufferDelay)) / emitted + OPUS_DELAY_MS;
      last = stats;
    }
  }, STATS_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return delay;
}

function gathered(peer) {
  return new Promise((resolve) => {
    peer.onicegatheringstatechange = () => peer.iceGatheringState === "complete" && resolve();
    if (peer.iceGatheringState === "complete") resolve();
    setTimeout(resolve, GATHER_TIMEOUT_MS);
  });
}

function iceServersIn(linkHeader) {
  const quoted = String.raw`"(?:[^"\\]|\\.)*"`;
  const link = new RegExp(`<([^>]+)>; rel="ice-server"(?:; username=(${quoted}))?(?:; credential=(${quoted}))?`, "g");
  return [...(linkHeader ?? "").matchAll(link)].map(([, urls, username, credential]) => ({
    urls,
    username: username && JSON.parse(username),
    credential: credential && JSON.parse(credential),
  }));
}
