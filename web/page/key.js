// The API key, for a server that has one. It is kept only in its field.

const field = document.querySelector("#key");

export function askForKey(isNeeded) {
  if (isNeeded) field.closest("label").hidden = false;
}

export function authorization() {
  const key = field.value.trim();
  return /^[!-~]+$/.test(key) ? { Authorization: `Bearer ${key}` } : {};
}

export async function token() {
  if (!field.value) return undefined;
  const response = await fetch("v1/tokens", { method: "POST", headers: authorization() });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error.message), { code: answer.error.code });
  return answer.token;
}
