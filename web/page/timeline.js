// Where the time to the first sound went.

/** `times` are the page's own, in milliseconds; `timing` is the server's, from `done`. */
export function showTimeline(times, timing) {
  const packetMs = Math.max(times.packet - times.asked, timing.first_packet_ms);
  const stages = [
    ["queue", "Queue", timing.queue_ms],
    ["model", "Model", timing.first_packet_ms - timing.queue_ms],
    ["network", times.trickled ? "Waiting for text, and network" : "Network", packetMs - timing.first_packet_ms],
    ["buffer", "Then: playback buffer", times.heard - times.packet],
    ["silence", "Leading silence", (timing.first_sound_ms ?? NaN) - timing.first_packet_ms],
  ].filter(([, , ms]) => ms >= 0);

  const swatch = (className) => Object.assign(document.createElement("i"), { className });
  const bars = stages.map(([name, , ms]) => {
    const bar = swatch(name);
    bar.style.flex = `${ms} 0 0`;
    return bar;
  });
  const entries = stages.map(([name, label, ms]) => {
    const entry = document.createElement("li");
    const figure = Object.assign(document.createElement("b"), { textContent: `${Math.round(ms)} ms` });
    entry.append(swatch(name), `${label} `, figure);
    return entry;
  });
  document.querySelector("#timeline").replaceChildren(...bars);
  document.querySelector("#stages").replaceChildren(...entries);
  document.querySelector("#first-packet").textContent = `${Math.round(packetMs)} ms`;
}
