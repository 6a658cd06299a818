// Connects, and records what is played and when, beside every event.

window.startRecording = async (url, transport) => {
  const { connect } = await import(`${url}/voxwire.js`);
  const client = await connect({ transport });
  const { context } = client.output;
  const source = `registerProcessor("recorder", class extends AudioWorkletProcessor {
    process([[samples]]) { this.port.postMessage([currentTime, samples ?? new Float32Array(128)]); return true; }
  });`;
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  const recorder = new AudioWorkletNode(context, "recorder", { channelCount: 1, channelCountMode: "explicit" });
  client.output.connect(recorder).connect(context.destination);

  const blocks = [];
  const events = [];
  recorder.port.onmessage = ({ data: [timeS, samples] }) => {
    const { contextTime, performanceTime } = context.getOutputTimestamp();
    blocks.push({ heardAtMs: performanceTime + 1000 * (timeS - contextTime), samples });
  };
  for (const type of ["word", "viseme", "level", "began", "ended", "close"]) {
    client.addEventListener(type, ({ detail }) => events.push({ ...detail, type, atMs: performance.now() }));
  }
  window.client = client;
  window.sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  window.next = (type) => new Promise((resolve) => client.addEventListener(type, resolve, { once: true }));
  window.recorded = async () => {
    await sleep(400);
    const reader = new FileReader();
    const kept = [...blocks];
    reader.readAsDataURL(new Blob(kept.map((block) => block.samples)));
    await new Promise((resolve) => (reader.onload = resolve));
    return { audio: reader.result.split(",")[1], heardAtMs: kept.map((block) => block.heardAtMs), events };
  };
  await sleep(500);
};
