// Audio over a WebRTC track, controlled by a data channel.

import { connectionLost, VoxwireError, whyUnreachable } from "./error.js";
import { outputLatencyMs } from "./latency.js";
import { collectCandidates } from "./trickle.js";

const STATS_MS = 200;
const OPUS_DELAY_MS = 6.5;
const FEC_BUFFER_MS = 60; // A lost frame's copy is in the next packet, which must have come when the frame is due.
const FEC_HOLD_MS = 30_000; // after the last loss
const SILENT_TICKS = 5; // of STATS_MS; the server sends a packet every 20 ms, even when it has nothing to say
const PROBE_TIMEOUT_MS = 4000;
const HANG_UP_TIMEOUT_MS = 1000;

export async function openWebRtc(options) {
  const { base, token, context, microphone, signal, playhead, ifStuck, onEvent, onLost } = options;
  if (!globalThis.RTCPeerConnection) throw new VoxwireError("unsupported", "There is no WebRTC here. Use WebSocket.");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const endpoint = new URL("v1/webrtc", base);
  const request = (url, options) =>
    fetch(url, { signal, headers, ...options }).catch(async () => {
      throw await whyUnreachable(base, signal, `voxwire answers at ${base}, but not at ${endpoint}.`);
    });
  const iceServers = iceServersIn((await request(endpoint, { method: "OPTIONS" })).headers.get("Link"));
  const peer = new RTCPeerConnection({ iceServers, bundlePolicy: "max-bundle" });
  let callUrl = null;
  let isOver = false; // The server has ended the call, or is gone.
  const hangUp = async () => {
    // Closing the peer ends the call too, so the request goes first, or it would find no call.
    const options = { method: "DELETE", headers, keepalive: true, signal: AbortSignal.timeout(HANG_UP_TIMEOUT_MS) };
    if (callUrl && !isOver) await fetch(callUrl, options).catch(() => {});
    peer.close();
  };
  const lose = (error) => {
    isOver = true;
    onLost(error);
  };
  signal.addEventListener("abort", hangUp);
  // The microphone's track joins later, so that speech need not wait for the user's permission.
  const { receiver, sender } = peer.addTransceiver("audio", { direction: microphone ? "sendrecv" : "recvonly" });
  const channel = peer.createDataChannel("voxwire");
  const delay = watchDelay(receiver, signal);

  channel.onmessage = ({ data }) => {
    if (signal.aborted) return;
    const event = JSON.parse(data);
    if (event.type === "playing") {
      playhead.play(event.id, event.audio_ms, performance.now() + delay.ms + outputLatencyMs(context));
    } else if (event.type === "paused") {
      playhead.hold(event.id, event.played_ms);
    }
    onEvent(event);
  };
  const blocked =
    "The WebRTC call did not connect. UDP may be blocked, or the server may need webrtc.public_address " +
    "or a TURN server. WebSocket works without them.";
  channel.onclose = () => lose(new VoxwireError("connection", "The server ended the call."));
  let hasConnected = false;
  peer.onconnectionstatechange = () => {
    hasConnected ||= peer.connectionState === "connected";
    if (peer.connectionState !== "failed") return;
    onLost(hasConnected ? connectionLost() : new VoxwireError("connection", blocked));
  };
  const answersHttp = () =>
    fetch(endpoint, { method: "OPTIONS", headers, signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) }).then(
      (response) => response.status < 500,
      () => false,
    );
  watchSilence(receiver, signal, answersHttp, () => lose(connectionLost()));

  // Without STUN or TURN there is nothing to tell: the server learns our address from our probes.
  const trickle = iceServers.length ? collectCandidates(peer) : null;
  await peer.setLocalDescription();
  const offer = { headers: { ...headers, "Content-Type": "application/sdp" }, body: peer.localDescription.sdp };
  const response = await request(endpoint, { method: "POST", ...offer });
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({}));
    if (error?.code) throw new VoxwireError(error.code, error.message);
    throw await whyUnreachable(base, signal, `The server answered ${response.status}.`);
  }
  // By its last part, so that it holds behind a proxy that adds a prefix.
  callUrl = `${endpoint}/${response.headers.get("Location").split("/").pop()}`;
  trickle?.(callUrl, response.headers.get("ETag"), { headers, signal });
  // A page that is leaving cannot wait for an answer, so only one of the two ways of hanging up is used.
  const leave = () => {
    if (!hasConnected) return hangUp();
    peer.close();
    lose(new VoxwireError("connection", "The page was left."));
  };
  addEventListener("pagehide", leave, { signal });
  ifStuck(blocked);
  await peer.setRemoteDescription({ type: "answer", sdp: await response.text() });

  // An element, not the context, plays it: that is the path that echo cancellation listens to.
  const element = new Audio();
  element.srcObject = new MediaStream([receiver.track]);
  signal.addEventListener("abort", () => (element.srcObject = null));
  await element.play();

  return {
    callUrl,
    output: nodeOf(element.srcObject, context, signal),
    send: (message) => channel.send(JSON.stringify(message)),
    sendMicrophone: (stream) => sender.replaceTrack(stream.getAudioTracks()[0]),
    interrupt: () => null, // The server stops the track, and knows what it had sent.
  };
}

/** Some versions of Firefox connect a stream only to a context that runs at the device's own rate. */
function nodeOf(stream, context, signal) {
  try {
    return context.createMediaStreamSource(stream);
  } catch (error) {
    if (error.name !== "NotSupportedError") throw error;
    const atDeviceRate = new AudioContext();
    signal.addEventListener("abort", () => atDeviceRate.close());
    return atDeviceRate.createMediaStreamSource(stream);
  }
}

/** How long audio now waits between arriving and being played. While packets are being lost, this lengthens the wait. */
function watchDelay(receiver, signal) {
  const delay = { ms: 40 };
  let last = { jitterBufferDelay: 0, jitterBufferEmittedCount: 0, packetsLost: 0 };
  let lostAtMs = -Infinity;
  const timer = setInterval(async () => {
    const stats = await statsOf(receiver);
    const emitted = stats?.jitterBufferEmittedCount - last.jitterBufferEmittedCount;
    if (!(emitted > 0)) return;
    delay.ms = (1000 * (stats.jitterBufferDelay - last.jitterBufferDelay)) / emitted + OPUS_DELAY_MS;
    if (stats.packetsLost > last.packetsLost) lostAtMs = performance.now();
    const targetMs = performance.now() - lostAtMs < FEC_HOLD_MS ? FEC_BUFFER_MS : null;
    if (receiver.jitterBufferTarget !== targetMs) receiver.jitterBufferTarget = targetMs;
    last = stats;
  }, STATS_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return delay;
}

/**
 * The browser takes over 15 s to give up on a dead peer. When the packets stop, this asks whether the server is
 * still there, so that a dead server is noticed in a second and a hiccup of the network is survived.
 */
async function watchSilence(receiver, signal, isServerThere, onGone) {
  const countPackets = async () => (await statsOf(receiver))?.packetsReceived ?? 0;
  for (let last = 0, silentTicks = 0; !signal.aborted; ) {
    await new Promise((resolve) => setTimeout(resolve, STATS_MS));
    const packets = await countPackets();
    silentTicks = packets && packets === last ? silentTicks + 1 : 0;
    last = packets;
    if (silentTicks < SILENT_TICKS) continue;
    if (!(await isServerThere()) && (await countPackets()) === last) return onGone();
    silentTicks = 0;
  }
}

async function statsOf(receiver) {
  const report = await receiver.getStats().catch(() => []); // The call may have just ended.
  return [...report.values()].find((stats) => stats.type === "inbound-rtp");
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
