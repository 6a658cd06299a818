// Puts the server's messages, which are written for programmers, into the page's own words.

import { keyProblem } from "./key.js";

export const NO_ANSWER = "The server does not answer. Is it still running?";

// The first pattern that a message matches says it anew.
const REWRITES = [
  [/^the model is not warm yet.*/s, "The server is still starting."],
  [/^the server is shutting down.*/s, "The server is stopping."],
  [/^the engine has failed.*/s, "The server's model has failed, and the server must be restarted."],
  [/^the text could not be read.*/s, "The server could not read that text."],
  [/^there is no voice .*/s, "That voice is no longer there. Choose another."],
  [/^no text came for (\S+ s).*/s, "The server gave up after waiting $1 for more text."],
  [/^instructions cannot be used.*/s, "This voice has a transcript, so it cannot also follow a description."],
  [/^(name is required|a voice's name must have .*, not 0;).*/s, "Give the voice a name."],
  [/^a voice's name (.*?); got .*/s, "A name $1."],
  [/^type prompt takes.*/s, "Describe the voice first."],
  [/^audio_sample is required.*/s, "That file is empty."],
  [/^the body did not arrive.*/s, "The upload took too long."],
  [/^the recording is silent.*/s, "The recording is silent, or far too quiet."],
  [/^\S+ of the samples are clipped.*/s, "The recording is so loud that it distorts. Record it again, more quietly."],
  [/^the speech is only .*denoise$/s, "The recording is noisy. Try a quieter place, or tick “Reduce hiss and hum”."],
  [/^the speech is only .*/s, "The recording is noisy. Try a quieter place."],
  [/^ref_text does not match/, "The transcript does not match"],
  [/^ref_text: .*at most (\d+).*/s, "The transcript is too long: the limit is $1 characters."],
];
const INTRODUCTIONS = {
  overloaded: "The server is too busy",
  rate_limited: "That is over this key's limit",
  internal: "The server failed",
};

/** Takes an error, or `{message}` for a warning, and returns whole sentences. */
export function inPlainWords({ code, message }) {
  if (code === "unauthorized") return keyProblem();
  const rewrite = REWRITES.find(([pattern]) => pattern.test(message));
  if (rewrite) return asSentence(message.replace(...rewrite));
  const isIntroduced = code in INTRODUCTIONS && !message.startsWith("the server ");
  return asSentence(isIntroduced ? `${INTRODUCTIONS[code]}: ${message}` : message);
}

export function proxyAnswered(status) {
  if (status === 413) return "That is too large for the proxy in front of the server.";
  if (status >= 502) return `The server does not answer its proxy (error ${status}). Is it still running?`;
  return `Something between this page and the server answered in its place (status ${status}).`;
}

function asSentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}
