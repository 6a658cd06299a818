// The drawn face. It is a small rig for ARKit's weights, which the client gives for the instant being heard.

const CENTER = { x: 120, y: 160 };
// Half width, opening, lift of the corners, teeth and tongue showing.
const REST = [19, 0, 5, 0, 0];
// What each weight adds to those at full strength. The face is symmetrical, so the left side speaks for both.
const BLEND_SHAPES = {
  jawOpen: [0, 42, -7, 3, 10],
  mouthFunnel: [-7, 8, -6, 0, 0],
  mouthPucker: [-10, 4, -4, -2, -2],
  mouthSmileLeft: [10, 0, 5, 2, 0],
  mouthStretchLeft: [10, 0, -3, 0, 0],
  mouthPressLeft: [-7, 0, -9, 0, 0],
  mouthRollLower: [0, -2, -3, 1, 0],
  mouthLowerDownLeft: [0, 7, -2, 6, 0],
  mouthUpperUpLeft: [0, 6, -2, 14, 0],
  tongueOut: [0, 0, 0, 0, 20],
};
const HALO_GLIDE_MS = 28;
const SETTLE_MS = 400; // after the latest level, by when the face is at rest
const BLINK_EVERY_MS = 5000;
const BLINK_MS = 200;

/** Returns the face's inputs. It is drawn only while levels come, so that a silent page costs no CPU. */
export function animateFace(svg) {
  const [mouth, teeth, tongue, halo] = ["#mouth", "#teeth", "#tongue", ".halo"].map((part) => svg.querySelector(part));
  const inputs = { weights: () => ({}), showLevel };
  let [target, level, lastMs, drawn] = [0, 0, 0, ""];
  let [restsAtMs, isDrawing] = [0, false];

  function showLevel(value) {
    [target, restsAtMs] = [value, performance.now() + SETTLE_MS];
    if (!isDrawing) requestAnimationFrame(draw);
    isDrawing = true;
  }

  function draw(nowMs) {
    isDrawing = nowMs < restsAtMs;
    if (isDrawing) requestAnimationFrame(draw);
    else target = 0; // The audio has run out.
    level = isDrawing ? level + (1 - Math.exp((lastMs - nowMs) / HALO_GLIDE_MS)) * (target - level) : 0;
    lastMs = nowMs;
    const pose = poseOf(inputs.weights());
    const look = [...pose, level].map((value) => value.toFixed(3)).join();
    if (look === drawn) return;
    drawn = look;

    const [width, opening, lift, teethShown, tongueShown] = pose;
    const { x, y } = CENTER;
    const corner = y - lift + 0.2 * opening;
    const [top, bottom] = [y - 0.35 * opening, y + 0.95 * opening];
    const [left, right, inset] = [x - width, x + width, 0.25 * width];
    const upper = `C${left + inset} ${top} ${right - inset} ${top} ${right} ${corner}`;
    const lower = `C${right - inset} ${bottom} ${left + inset} ${bottom} ${left} ${corner}`;
    mouth.setAttribute("d", `M${left} ${corner}${upper}${lower}Z`);
    teeth.setAttribute("y", 0.25 * corner + 0.75 * top - 6);
    teeth.setAttribute("height", 7 + teethShown);
    tongue.setAttribute("cy", 0.25 * corner + 0.75 * bottom + 8 - tongueShown);
    halo.style.transform = `scale(${1 + Math.min(0.09, 0.4 * level)})`;
  }

  showLevel(0);
  setInterval(() => blink(svg.querySelector(".eyes")), BLINK_EVERY_MS);
  return inputs;
}

/** An endless CSS animation would have the browser style every frame, between the blinks too. */
function blink(eyes) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  eyes.animate({ transform: ["none", "scaleY(0.1)", "none"] }, BLINK_MS);
}

function poseOf(weights) {
  const pose = [...REST];
  for (const [name, change] of Object.entries(BLEND_SHAPES)) {
    change.forEach((amount, index) => (pose[index] += amount * (weights[name] ?? 0)));
  }
  pose[1] = Math.max(0, pose[1]); // Closed lips cannot pass through each other.
  return pose;
}
