// The drawn face. Its mouth glides towards the shape of the latest viseme.

const CENTER = { x: 120, y: 160 };
// Half width, opening, lift of the corners, teeth and tongue showing.
const SHAPES = {
  sil: [19, 0, 5, 0, 0],
  PP: [16, 0, 1, 0, 0],
  FF: [19, 4, 1, 6, 0],
  TH: [19, 9, 1, 3, 8],
  DD: [20, 9, 2, 4, 3],
  kk: [20, 12, 2, 3, 2],
  CH: [14, 11, 0, 7, 0],
  SS: [22, 6, 3, 7, 0],
  nn: [19, 9, 2, 3, 5],
  RR: [14, 10, 0, 3, 1],
  aa: [20, 26, 1, 4, 6],
  E: [23, 16, 3, 5, 4],
  I: [24, 10, 4, 6, 1],
  O: [13, 23, -3, 1, 3],
  U: [9, 13, -2, 0, 0],
};
const GLIDE_MS = 28;

export function animateFace(svg) {
  const [mouth, teeth, tongue, halo] = ["#mouth", "#teeth", "#tongue", ".halo"].map((part) => svg.querySelector(part));
  const target = { viseme: "sil", level: 0 };
  let pose = [...SHAPES.sil, 0];
  let lastMs = 0;

  function draw(nowMs) {
    const goal = [...SHAPES[target.viseme], target.viseme === "sil" ? 0 : target.level];
    const share = 1 - Math.exp((lastMs - nowMs) / GLIDE_MS);
    const isMoving = !lastMs || goal.some((value, index) => Math.abs(value - pose[index]) > 0.005);
    pose = pose.map((value, index) => value + share * (goal[index] - value));
    lastMs = nowMs;
    requestAnimationFrame(draw);
    if (!isMoving) return;

    const [width, opening, lift, teethShown, tongueShown, level] = pose;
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

  requestAnimationFrame(draw);
  return target;
}
