// Connects, and records what is played and when, beside every event and every message that the client sends.

window.startRecording = async (url, options) => {
  const sent = [];
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (data) {
    if (typeof data === "string") sent.push(JSON.parse(data));
    send.call(this, data);
  };
  const { connect } = await import(`${url}/voxwire.js`);
  const client = await connect(options);
  const events = [];
  const dispatch = client.dispatchEvent.bind(client);
  client.dispatchEvent = (event) => {
    const { type, detail } = event;
    if (type !== "marks") events.push({ ...detail, type, pcm: detail?.pcm?.length, atMs: performance.now() });
    return dispatch(event);
  };

  const { context } = client.output;
  const source = `registerProcessor("recorder", class extends AudioWorkletProcessor {
    block = new Float32Array(1024);
    filled = 0;
    process([[samples]]) {
      this.block.set(samples ?? new Float32Array(128), this.filled);
      this.filled = (this.filled + 128) % 1024;
      if (!this.filled) this.port.postMessage([(currentFrame + 128 - 1024) / sampleRate, this.block]);
      return true;
    }
  });`;
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  const recorder = new AudioWorkletNode(context, "recorder", { channelCount: 1, channelCountMode: "explicit" });
  client.output.connect(recorder).connect(context.destination);
  const blocks = [];
  let outputTimestamp = () => context.getOutputTimestamp();
  if (navigator.userAgent.includes("Firefox")) {
    // Asking for the latency freezes Firefox now and then. Here it fails the test every time.
    const refuse = () => reportError(new Error("Firefox was asked for its output latency"));
    Object.defineProperties(context, { getOutputTimestamp: { get: refuse }, outputLatency: { get: refuse } });
    outputTimestamp = () => ({ contextTime: context.currentTime, performanceTime: performance.now() });
  }
  recorder.port.onmessage = ({ data: [timeS, samples] }) => {
    const { contextTime, performanceTime } = outputTimestamp();
    blocks.push({ heardAtMs: performanceTime + 1000 * (timeS - contextTime), samples });
  };

  window.client = client;
  window.sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  window.next = (type) => new Promise((resolve) => client.addEventListener(type, resolve, { once: true }));
  window.recorded = async () => {
    await sleep(300);
    const reader = new FileReader();
    const kept = [...blocks];
    reader.readAsDataURL(new Blob(kept.map((block) => block.samples)));
    await new Promise((resolve) => (reader.onload = resolve));
    const heardAtMs = kept.map((block) => block.heardAtMs);
    // One string crosses to the test many times faster than the objects would.
    return JSON.stringify({ audio: reader.result.split(",")[1], rate: context.sampleRate, heardAtMs, events, sent });
  };
  // A call's jitter buffer takes a moment to settle.
  await Promise.all([new Promise((resolve) => recorder.port.addEventListener("message", resolve)), client.callUrl && sleep(500)]);
};
