// Knows which moment of which utterance is being heard, and fires its marks then.

import { FaceTrack } from "./face.js";

export const REWIND_MS = 3000; // how far back speech may go when it resumes
const LEVEL_MS = 20;

export class Playhead {
  #emit;
  #utterances = new Map();
  // Stretches of unbroken playback, oldest first: sample `fromMs` of `id` is heard at page time `atMs`.
  #runs = [];
  #lastFace = null; // where the latest face stopped, and when: {track, ms, atMs}

  constructor(emit) {
    this.#emit = emit;
  }

  note(event) {
    if (event.type === "start") {
      const tracks = { words: [], visemes: [], bookmarks: [], levels: [] };
      this.#utterances.set(event.id, { ...tracks, viseme: 0, level: -1, heardMs: 0, endMs: Infinity, began: false });
    }
    const utterance = this.#utterances.get(event.id);
    if (!utterance) return;
    if (event.type === "marks") {
      utterance.words.push(...event.words);
      utterance.visemes.push(...event.visemes);
      utterance.bookmarks.push(...(event.bookmarks ?? []));
      utterance.levels.push(...event.levels.values);
      if (event.frames) (utterance.face ??= new FaceTrack()).add(event.frames);
    } else if (event.type === "done") {
      utterance.endMs = event.audio_ms;
      // What was cancelled while it stood still will never reach its end.
      const run = this.#runs.findLast((run) => run.id === event.id);
      if (event.reason === "cancelled" && run?.isHeld) utterance.endMs = Math.min(event.audio_ms, run.toMs);
    }
  }

  /** Whether that utterance has started to arrive, and has yet to be heard to its end. */
  has(id) {
    return this.#utterances.has(id);
  }

  play(id, fromMs, atMs) {
    const utterance = this.#utterances.get(id);
    if (!utterance) return;
    this.pause(id, fromMs);
    this.#runs.push({ id, fromMs, atMs, toMs: Infinity });
    if (fromMs >= utterance.heardMs) return;
    // The lips say a repeated word again. Its `word` event does not come twice, or captions would stutter.
    utterance.viseme = utterance.visemes.findLastIndex((mark) => mark.start_ms < fromMs) + 1;
    [utterance.level, utterance.heardMs] = [Math.floor(fromMs / LEVEL_MS), fromMs];
  }

  /** Everything is heard that much later than was thought. */
  delay(ms) {
    for (const run of this.#runs) run.atMs += ms;
  }

  /** Its audio ran out at `toMs`, for now. */
  pause(id, toMs) {
    const run = this.#runs.findLast((run) => run.id === id);
    if (run) run.toMs = Math.min(run.toMs, toMs);
  }

  /** It was stopped at `toMs` because the user speaks, so the mouth closes there. */
  hold(id, toMs) {
    this.pause(id, toMs);
    const run = this.#runs.findLast((run) => run.id === id);
    if (run) run.isHeld = true;
  }

  /** Holds whatever is heard at that time, forgets what was to follow, and returns the position. */
  stopAt(atMs) {
    const position = this.position(atMs);
    this.#runs = this.#runs.filter((run) => run.atMs <= atMs);
    if (position) this.hold(position.id, position.ms);
    return position;
  }

  /** What is being heard at that time, or was last. */
  position(nowMs) {
    const run = this.#runs.findLast((run) => run.atMs <= nowMs) ?? this.#runs[0];
    if (run) return { id: run.id, ms: this.#reached(run, nowMs) };
    const [id] = this.#utterances.keys();
    return id === undefined ? null : { id, ms: 0 };
  }

  /** The weights of the face at that time. Before any utterance has had a face, there are none. */
  face(nowMs) {
    const { track, ms, atMs } = this.#faceHeard(nowMs) ?? this.#lastFace ?? {};
    return track?.at(ms, Math.max(0, nowMs - atMs)) ?? {};
  }

  tick(nowMs) {
    this.#lastFace = this.#faceHeard(nowMs) ?? this.#lastFace;
    this.#lastFace?.track.forget(this.#lastFace.ms - REWIND_MS);
    const begun = this.#runs.filter((run) => run.atMs <= nowMs);
    for (const run of begun) {
      const utterance = this.#utterances.get(run.id);
      if (!utterance) continue;
      // The runs' times are estimates, which may overlap. Once the next has begun, this one has been heard whole.
      const ms = this.#reached(run, run === begun.at(-1) ? nowMs : Infinity);
      const { id } = run;
      if (!utterance.began) this.#emit("began", { id, atMs: run.atMs });
      [utterance.began, utterance.heardMs] = [true, ms];
      // A mark at the very end of a run belongs to the audio after the gap.
      const isOver = ms >= utterance.endMs - 1; // A bookmark may stand after the last word.
      while (utterance.bookmarks[0]?.at_ms < (isOver ? Infinity : ms)) {
        this.#emit("bookmark", { id, ...utterance.bookmarks.shift() });
      }
      while (utterance.words[0]?.start_ms < ms) this.#emit("word", { id, ...utterance.words.shift() });
      while (utterance.visemes[utterance.viseme]?.start_ms < ms) {
        this.#emit("viseme", { id, ...utterance.visemes[utterance.viseme++] });
      }
      const level = Math.min(Math.floor(ms / LEVEL_MS), utterance.levels.length - 1);
      if (level > utterance.level) this.#emit("level", { id, value: utterance.levels[(utterance.level = level)] });
      if (isOver) this.#finish(id);
      else if (run.isHeld && !run.isAtRest && ms >= run.toMs) this.#rest(run);
    }
    while (this.#runs[1]?.atMs <= nowMs) this.#runs.shift();
  }

  clear() {
    for (const id of [...this.#utterances.keys()]) this.#finish(id);
  }

  #faceHeard(nowMs) {
    const run = this.#runs.findLast((run) => run.atMs <= nowMs);
    const track = run && this.#utterances.get(run.id).face;
    if (!track) return null;
    const ms = this.#reached(run, nowMs);
    return { track, ms, atMs: run.atMs + ms - run.fromMs };
  }

  #reached(run, nowMs) {
    const endMs = this.#utterances.get(run.id).endMs;
    return Math.min(run.fromMs + Math.max(0, nowMs - run.atMs), run.toMs, endMs);
  }

  #rest(run) {
    run.isAtRest = true;
    this.#emit("viseme", { id: run.id, viseme: "sil" });
    this.#emit("level", { id: run.id, value: 0 });
  }

  #finish(id) {
    const utterance = this.#utterances.get(id);
    if (!this.#utterances.delete(id)) return;
    this.#runs = this.#runs.filter((run) => run.id !== id);
    if (utterance.began) this.#emit("viseme", { id, viseme: "sil" });
    this.#emit("ended", { id });
  }
}
