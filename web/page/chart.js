// The server's streams and latency, one sample a second.

const SAMPLES = 60;
const [WIDTH, TOP, BOTTOM] = [480, 5, 89];
const history = [];

export function addToChart({ streams, first_packet_ms: latencyMs }) {
  history.push({ streams, latencyMs });
  if (history.length > SAMPLES) history.shift();
  const x = (index) => ((SAMPLES - history.length + index + 0.5) * WIDTH) / SAMPLES;
  const y = (value, top) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const latencies = history.map((sample) => sample.latencyMs).filter((ms) => ms !== null);
  const peakStreams = Math.max(...history.map((sample) => sample.streams));
  const peakMs = Math.max(...latencies);

  const area = history.map((sample, index) => `L${x(index)} ${y(sample.streams, Math.max(4, peakStreams))}`);
  const dots = history.map(({ latencyMs }, index) =>
    latencyMs === null ? "" : `M${x(index)} ${y(latencyMs, Math.max(100, peakMs))}h0.01`,
  );
  const set = (id, text) => (document.getElementById(id).textContent = text);
  document.getElementById("chart-streams").setAttribute("d", `M${x(0)} ${BOTTOM}${area.join("")}V${BOTTOM}`);
  document.getElementById("chart-latency").setAttribute("d", dots.join(""));
  set("streams", `${streams} (peak ${peakStreams})`);
  set("latency", latencies.length ? `${Math.round(latencies.at(-1))} ms (peak ${Math.round(peakMs)})` : "–");
}
