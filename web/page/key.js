// The API key, for a server that has one. It is kept only in its field.

const field = document.querySelector("#key");
const key = () => field.value.trim();
const strayCharacter = () => key().match(/[^!-~]/u)?.[0];

export function askForKey() {
  field.closest("label").hidden = false;
}

export function authorization() {
  return key() && !strayCharacter() ? { Authorization: `Bearer ${key()}` } : {};
}

/** Says why the server did not accept what is in the field. */
export function keyProblem() {
  if (!key()) return "This server needs its API key.";
  const stray = strayCharacter();
  if (!stray) return "That API key is wrong.";
  const code = `U+${stray.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  const what = /\s/.test(stray) ? "a space" : /\p{C}/u.test(stray) ? "an invisible character" : "a character";
  return `That API key is wrong: it has ${what} (${code}) that no key has.`;
}
