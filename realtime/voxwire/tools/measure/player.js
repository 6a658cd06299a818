// The page's half of player.py. It watches the socket and the audio graph itself, and takes no time from the player.

async ({ ways, playedMs }) => {
  const RATE = 48000;
  let packetAtMs = null; // on Date's clock, the only one that the audio thread shares
  window.WebSocket = class extends WebSocket {
    constructor(...rest) {
      super(...rest);
      this.addEventListener("message", ({ data }) => typeof data === "string" || (packetAtMs ??= Date.now()));
    }
  };
  // Once armed, the probe posts `frames` samples, from the first that is not silence, and when that one was rendered.
  const probeSource = `registerProcessor("probe", class extends AudioWorkletProcessor {
    constructor() {
      super();
      this.port.onmessage = ({ data: frames }) => ([this.samples, this.filled] = [new Float32Array(frames), 0]);
    }
    process([[input = []]]) {
      for (let at = 0; this.samples && at < input.length; at++) {
        if (!this.filled && !input[at]) continue;
        if (!this.filled) this.atMs = Date.now() + (1000 * at) / sampleRate;
        this.samples[this.filled++] = input[at];
        if (this.filled < this.samples.length) continue;
        this.port.postMessage([this.atMs, this.samples]);
        this.samples = null;
      }
      return true;
    }
  });`;
  const { connect } = await import("/voxwire.js");
  const next = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

  async function speakOnce({ connect: options, speak }, text) {
    const client = await connect(options);
    const { context } = client.output;
    await context.audioWorklet.addModule(URL.createObjectURL(new Blob([probeSource], { type: "text/javascript" })));
    const probe = new AudioWorkletNode(context, "probe", { numberOfOutputs: 0 });
    client.output.connect(probe);
    probe.port.start();
    probe.port.postMessage((RATE * playedMs) / 1000);
    const packets = [];
    client.addEventListener("audio", ({ detail }) => packets.push(detail.pcm));
    await new Promise((resolve) => setTimeout(resolve, client.callUrl ? 500 : 100)); // for a call's jitter buffer

    packetAtMs = null;
    const waiting = Promise.all([next(client, "began"), client.callUrl ? {} : next(probe.port, "message")]);
    const failure = client.speak(text, speak).done.then(() => waiting);
    const [{ detail: began }, { data: [soundAtMs, played] = [] }] = await Promise.race([waiting, failure]);
    const figures = { first_packet_ms: began.first_packet_ms, to_ear_ms: began.to_ear_ms };
    client.close();
    if (!played) return figures;
    const sent = packets.flatMap((pcm) => [...pcm]);
    const silent = sent.findIndex(Boolean);
    const has_gap = played.some((sample, at) => Math.round(32768 * sample) !== (sent[silent + at] ?? 0));
    return { ...figures, in_graph_ms: soundAtMs - (1000 * silent) / RATE - packetAtMs, has_gap };
  }

  window.speakOnce = (name, text) => speakOnce(ways[name], text);
};
