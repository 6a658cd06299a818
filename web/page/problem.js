// Shows why speaking failed. If the server's state is the cause, the message follows that state until it is ready.

const element = document.querySelector("#problem");
let shown = null; // {opening, isAboutServer}
let wasReady = true; // at the last poll

/** `opening` stays in front of whatever the server's state turns out to be. */
export function showProblem(text, opening = "") {
  shown = { opening, isAboutServer: !wasReady };
  element.textContent = text;
  element.hidden = false;
}

export function clearProblem() {
  shown = null;
  element.hidden = true;
}

export function followServer({ isReady, text }) {
  wasReady = isReady;
  if (!shown) return;
  if (!isReady) {
    shown.isAboutServer = true;
    const whole = `${shown.opening} ${text}`.trim();
    if (element.textContent !== whole) element.textContent = whole; // A screen reader reads out every change.
  } else if (shown.isAboutServer) {
    clearProblem();
  }
}
