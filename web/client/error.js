const ON_THIS_MACHINE = /^(localhost|.+\.localhost|127\.[\d.]+|\[::1\])$/;

/** `code` is one of the protocol's, or `connection`. */
export class VoxwireError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "VoxwireError";
    this.code = code;
  }
}

export function connectionLost() {
  return new VoxwireError("connection", "The connection was lost.");
}

/**
 * A browser hides why a request failed, so this asks for `/health` to find the cause.
 * `ifReachable` is the message for a server that answers this page after all.
 */
export async function whyUnreachable(base, signal, ifReachable) {
  return new VoxwireError("connection", (await faultOnTheWay(base, signal)) ?? ifReachable);
}

async function faultOnTheWay(base, signal) {
  const page = globalThis.location;
  if (page?.protocol === "https:" && base.protocol === "http:" && !ON_THIS_MACHINE.test(base.hostname)) {
    return `Cannot reach voxwire at ${base}: a page on HTTPS may call only HTTPS.`;
  }
  const ask = (mode) => fetch(new URL("health", base), { mode, signal }).catch(() => null);
  const response = await ask("cors");
  if (response) {
    const health = await response.json().catch(() => null);
    if (["healthy", "unavailable"].includes(health?.status)) return null;
    const advice = response.status >= 500 ? "Is it running behind that proxy?" : "Is that its url?";
    return `Cannot reach voxwire at ${base}: something else answered, with status ${response.status}. ${advice}`;
  }
  if (page && page.origin !== base.origin && (await ask("no-cors"))) {
    return `${base} answers, but not to this page. Is ${page.origin} in voxwire's cors_origins? Its log says.`;
  }
  return `Cannot reach voxwire at ${base}. Is it running?`;
}
