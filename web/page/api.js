// Calls the server's HTTP routes with the key. A failure is a VoxwireError, with the response's `status` and `param`.

import { VoxwireError } from "../voxwire.js";
import { authorization } from "./key.js";
import { NO_ANSWER, proxyAnswered } from "./wording.js";

export async function call(url, { timeoutMs = 10_000, ...options } = {}) {
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(url, { headers: authorization(), signal, ...options }).catch(() => {
    throw new VoxwireError("connection", NO_ANSWER);
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const { status } = response;
  // Every error of voxwire's has a message at the top. Anything else was written by something on the way.
  if (typeof answer?.message !== "string") throw new VoxwireError("connection", proxyAnswered(status));
  throw Object.assign(new VoxwireError(answer.error?.code, answer.message), { status, param: answer.error?.param });
}
