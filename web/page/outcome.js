// Says how the latest action on the voices went, where it can be seen.

import { inPlainWords } from "./wording.js";

const element = document.querySelector("#voice-outcome");

/** `content` is text and elements. */
export function showOutcome(content, isProblem = false) {
  element.replaceChildren(...[content].flat());
  element.classList.toggle("problem", isProblem);
  element.scrollIntoView({ block: "nearest" });
}

/** Shows what `action` returns, or its error. */
export async function attempt(action) {
  try {
    showOutcome(await action());
  } catch (error) {
    showOutcome(inPlainWords(error), true);
  }
}
