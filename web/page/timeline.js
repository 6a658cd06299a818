// Where the time to the first sound went.

export function clearTimeline() {
  for (const part of document.querySelectorAll("#timeline, #stages, #first-packet, #to-ear")) part.replaceChildren();
}

/** `began` is the client's event. `timing` is the server's, which comes only with `done`. */
export function showTimeline({ began, timing, isTrickled }) {
  const packetMs = Math.max(began.first_packet_ms, timing?.first_packet_ms ?? 0);
  const earMs = Math.max(began.to_ear_ms, packetMs);
  const { queue_ms: queueMs, first_packet_ms: serverMs, first_sound_ms: soundMs } = timing ?? {};
  const waiting = isTrickled ? "Waiting for text, and network" : "Network";
  const stages = [
    ["queue", "Queue", queueMs],
    ["model", timing ? "Model" : "Server and network", timing ? serverMs - queueMs : packetMs],
    ["network", waiting, packetMs - serverMs],
    ["buffer", "Player and loudspeaker", earMs - packetMs],
    ["silence", "Then: leading silence", (soundMs ?? NaN) - serverMs],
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
  document.querySelector("#to-ear").textContent = `${Math.round(earMs)} ms`;
}
