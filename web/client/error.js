/** `code` is one of the protocol's, or `connection`. */
export class VoxwireError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "VoxwireError";
    this.code = code;
  }
}

export function unreachable(base) {
  return new VoxwireError(
    "connection",
    `Cannot reach voxwire at ${base}. Is it running, and is this page's origin in its cors_origins?`,
  );
}
