// The client's parts, on a clock that the test moves. test_bundle.py runs this in Node.

import assert from "node:assert/strict";
import { test } from "node:test";

import { claimAudioSession } from "../../web/client/audio-session.js";
import { silentPlayer } from "../../web/client/player.js";
import { Playhead } from "../../web/client/playhead.js";
import { Resampler } from "../../web/client/resampler.js";
import { Tape } from "../../web/client/tape.js";
import { Wait } from "../../web/client/wait.js";

let Worklet;
Object.assign(globalThis, {
  sampleRate: 48000,
  registerProcessor: (_, processor) => (Worklet = processor),
  AudioWorkletProcessor: class {
    reports = [];
    port = { postMessage: (report) => this.reports.push(report) };
  },
});
await import("../../web/client/player-worklet.js");

/** `packets` maps each frame to the packet that arrives there. */
function render(packets, frames) {
  const [worklet, sound] = [new Worklet(), new Float32Array(frames)];
  for (globalThis.currentFrame = 0; currentFrame < frames; currentFrame += 128) {
    if (packets[currentFrame]) worklet.port.onmessage({ data: packets[currentFrame] });
    worklet.process([], [[sound.subarray(currentFrame, currentFrame + 128)]]);
  }
  return { firstSound: sound.findIndex(Boolean), gaps: worklet.reports.map(({ gapFrames }) => gapFrames).filter(Boolean) };
}

const packet = (id, level, waitFrames) => ({ id, offset: 0, samples: new Float32Array(1000).fill(level), waitFrames });

test("the worklet waits as long as it is told, and 50 ms for a client that does not tell it", () => {
  const starts = [0, 1280, undefined].map((waitFrames) => render({ 0: packet("a", 0.5, waitFrames) }, 5120).firstSound);
  assert.deepEqual(starts, [0, 1280, 2432]);
});

test("only a gap that cuts an utterance's sound is an underrun", () => {
  const gaps = (level, nextId) => render({ 0: packet("a", level, 0), 2560: packet(nextId, 0.5, 128) }, 5120).gaps;
  assert.deepEqual([gaps(0.5, "a"), gaps(0.001, "a"), gaps(0.5, "b")], [[1688], [], []]);
});

test("the wait grows to cover a gap, shrinks while speech is unbroken, and stays within its bounds", () => {
  const told = [];
  const wait = new Wait(10, (ms) => told.push(ms));
  wait.noteHandshake(5);
  wait.noteHandshake(200);
  wait.noteUnderrun(180);
  wait.noteUnderrun(30);
  wait.noteUnbroken(10_000);
  wait.noteUnderrun(9000);
  wait.noteUnbroken(600_000);
  assert.deepEqual(told, [10, 50, 200, 100, 1000, 10]);
});

test("the resampler keeps a tone in pieces of any size, and removes one that the new rate cannot carry", () => {
  for (const [from, to, hz, level] of [
    [48000, 44100, 9000, 1],
    [48000, 96000, 9000, 1],
    [44100, 16000, 3000, 1],
    [48000, 16000, 9000, 0],
  ]) {
    const tone = (rate, delayS) => (_, at) => Math.sin(2 * Math.PI * hz * (at / rate - delayS));
    const [input, resampler, output] = [Float32Array.from({ length: from }, tone(from, 0)), new Resampler(from, to), []];
    for (let at = 0, size = 0; at < from; at += size++) output.push(...resampler.push(input.subarray(at, at + size)));
    assert.equal(output.length, to);
    const expected = tone(to, Math.ceil(16 / 0.92 / Math.min(1, to / from)) / from);
    const errors = output.map((sample, at) => Math.abs(sample - level * expected(0, at))).slice(100);
    assert.ok(Math.max(...errors) < 0.003, `${from} to ${to}: ${Math.max(...errors)}`);
  }
});

/** Each word lasts a second, and its samples, its level and the face's weight all give the time in the utterance. */
function listener(t) {
  let nowMs = 0;
  t.mock.method(performance, "now", () => nowMs);
  const [events, added, noted] = [[], [], []];
  const playhead = new Playhead((type, detail) => events.push({ type, ...detail, nowMs }));
  const clock = silentPlayer({ playhead });
  const add = (where, pcm) => (added.push([where.id, where.offset / 48, pcm.at(-1)]), clock.add(where, pcm));
  const tape = new Tape({ add, stop: clock.stop, note: (event) => noted.push(event) }, playhead);
  const note = (event) => (tape.note(event), playhead.note(event));
  return {
    tape,
    added,
    noted,
    jaw: () => playhead.face(nowMs).jaw,
    fired: (type, field) => events.filter((event) => event.type === type).map((event) => event[field]),
    until(ms) {
      while (nowMs < ms) playhead.tick((nowMs += 10));
    },
    receive(id, words) {
      note({ type: "start", id });
      for (const [n, text] of words.entries()) {
        const span = { start_ms: 1000 * n, end_ms: 1000 * (n + 1) };
        const times = Array.from({ length: 50 }, (_, frame) => 1000 * n + 20 * frame);
        const frames = { names: ["jaw"], fps: 50, values: times.map((ms) => [ms]) };
        const tracks = { words: [{ text, ...span }], visemes: [{ viseme: text, ...span }], levels: { values: times } };
        note({ type: "marks", id, frames, ...tracks });
        tape.add({ id, offset: 48000 * n }, new Int16Array(48000).fill(n));
      }
      note({ type: "done", id, reason: "complete", audio_ms: 1000 * words.length });
    },
  };
}

test("after a pause the audio, the lips and the face go back, and each word still fires once", (t) => {
  const { tape, added, noted, jaw, fired, until, receive } = listener(t);
  receive("a", ["p", "q", "r", "s", "t", "u"]);
  until(4900);
  assert.deepEqual(tape.pause(), { id: "a", ms: 4900 });
  added.length = noted.length = 0;
  receive("b", ["v"]);
  until(7000);
  assert.deepEqual([added, noted, jaw(), fired("level", "value").at(-1)], [[], [], 0, 0]);

  tape.resume("a", 3000);
  assert.deepEqual(added, [["a", 3000, 3], ["a", 4000, 4], ["a", 5000, 5], ["b", 0, 0]]);
  assert.deepEqual(noted.map(({ type, visemes }) => visemes?.map(({ viseme }) => viseme).join("") ?? type), [
    ...["start", "stu", "done"],
    ...["start", "v", "done"],
  ]);
  until(7100);
  assert.deepEqual([Math.round(jaw()), fired("level", "value").at(-1)], [3100, 3100]);
  until(12_000);
  assert.equal(fired("word", "text").join(""), "pqrstuv");
  assert.equal(fired("viseme", "viseme").join(" "), "p q r s t sil s t u sil v sil");
  assert.deepEqual([fired("began", "id"), fired("ended", "nowMs")], [["a", "b"], [10_000, 11_000]]);
});

test("speech goes on from where it stopped if the server names no point that was reached", (t) => {
  const { tape, added, until, receive } = listener(t);
  receive("a", ["p"]);
  receive("b", ["q", "r"]);
  receive("c", ["s"]);
  until(1500);
  for (const [id, ms] of [[null, null], ["b", 1000], ["c", 0], ["a", 0]]) {
    tape.pause();
    added.length = 0;
    tape.resume(id, ms);
    assert.deepEqual(added, [["b", 500, 0], ["b", 1000, 1], ["c", 0, 0]]);
  }
});

test("a cancel during a pause tells where the pause began, and later speech waits for the pause to end", (t) => {
  const { tape, added, until, receive } = listener(t);
  receive("a", ["p", "q"]);
  until(500);
  tape.pause();
  until(900);
  assert.deepEqual(tape.clear(), { id: "a", ms: 500 });
  added.length = 0;
  receive("b", ["r"]);
  assert.deepEqual(added, []);
  tape.resume("a", 0);
  assert.deepEqual(added, [["b", 0, 0]]);
});

test("the audio session allows a microphone while one is open, and a page's own choice stands", () => {
  const session = (navigator.audioSession = { type: "auto" });
  const claim = (type) => {
    const holder = new AbortController();
    claimAudioSession(type, holder.signal);
    return () => holder.abort();
  };
  const types = [];
  const stopPlaying = claim("playback");
  types.push(session.type);
  const stopRecording = claim("play-and-record");
  claim("playback")();
  for (const step of [() => {}, stopRecording, stopPlaying, () => (session.type = "ambient"), () => claim("playback")]) {
    step();
    types.push(session.type);
  }
  assert.deepEqual(types, ["playback", "play-and-record", "playback", "auto", "ambient", "ambient"]);
});
