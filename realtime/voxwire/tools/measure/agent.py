"""Measures the example agent, from the end of the user's speech to the first sound of its answer.

python -m voxwire.tools.measure.agent call      # by stage, in Chromium, with a recording as the microphone
python -m voxwire.tools.measure.agent models    # its Whisper and its language model, beside plain `transformers`

Run it in a clone, after `make install browser`.
"""

import argparse
import asyncio
import contextlib
import importlib
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from playwright.async_api import async_playwright

from voxwire.audio.pcm import AUDIBLE_LEVEL, Samples, from_s16le, to_s16le
from voxwire.audio.resampler import resample
from voxwire.audio.wav import read_wav, wav_bytes
from voxwire.base.errors import SetupError
from voxwire.base.terminal import print_table
from voxwire.client import connect
from voxwire.recognition.errors import count_errors
from voxwire.tools.bench.process import running_program, running_server
from voxwire.tools.measure.chromium import launch_chromium

_EXAMPLE = Path(__file__).parents[4] / "examples" / "agent"
_RATE = 16000
_LEAD_IN_S, _ANSWER_S = 2.0, 3.5  # the silence before the first question, and after each
_QUESTIONS = (
    "What is the largest planet?",
    "How long should I boil rice?",
    "Who painted the Mona Lisa?",
    "Suggest a name for my new cat.",
    "Why do leaves fall in autumn?",
    "What should I pack for a trip to the mountains?",
    "How many legs does a spider have?",
    "Tell me something about the ocean.",
)
_STAGES = ("silence", "Whisper", "language model", "voxwire", "playback", "total")
_TIMED_TOKENS = 5
# Notes the peaks of the microphone and of the call's track, on one clock, without the page's knowledge.
_RECORD_BOTH_WAYS = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
const play = HTMLMediaElement.prototype.play;
let track;
HTMLMediaElement.prototype.play = function () { track = this.srcObject; return play.call(this); };
window.peaks = [];
navigator.mediaDevices.getUserMedia = async (constraints) => {
  const microphone = await open(constraints), context = new AudioContext({sampleRate: 16000});
  const source = `registerProcessor("peaks", class extends AudioWorkletProcessor {
    process(inputs) {
      this.port.postMessage(inputs.map(([samples = []]) => Math.max(0, ...samples.map(Math.abs))));
      return true;
    }
  })`;
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([source], {type: "text/javascript"})));
  const node = new AudioWorkletNode(context, "peaks", {numberOfInputs: 2, numberOfOutputs: 0});
  node.port.onmessage = ({data}) => peaks.push(data);
  window.sources = [microphone, track].map((stream) => context.createMediaStreamSource(stream));
  sources.forEach((source, input) => source.connect(node, 0, input));
  return microphone;
};
"""
_PEAK_MS, _VOICE_LEVEL = 1000 * 128 / _RATE, 10 ** (-35 / 20)


async def _spoken_questions(url: str) -> list[Samples]:
    async with connect(url) as client:
        utterances = [await client.speak(question, sample_rate=_RATE, seed=1) for question in _QUESTIONS]
        return [from_s16le(await utterance.read()) for utterance in utterances]


def _recorded_waits_ms(peaks: Samples) -> list[float]:
    """Return the time from the last sound of each question to the next sound of the call."""
    asked, answered = np.flatnonzero(peaks[:, 0] > _VOICE_LEVEL), np.flatnonzero(peaks[:, 1] > AUDIBLE_LEVEL)
    ends = asked[np.diff(asked, append=np.inf) * _PEAK_MS > 1000 * _ANSWER_S / 2]
    return [float(later[0] - end) * _PEAK_MS for end in ends if (later := answered[answered > end]).size]


async def _converse(agent_url: str, microphone: Path, duration_s: float) -> tuple[list[list[int]], list[float]]:
    """Return the page's rows of times, and the waits that the recordings show."""
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright, *flags, f"--use-file-for-fake-audio-capture={microphone}%noloop")
        page = await browser.new_page()
        await page.add_init_script(_RECORD_BOTH_WAYS)
        await page.goto(agent_url)
        await page.click("#talk")
        await asyncio.sleep(duration_s)
        print(await page.inner_text("body"))
        rows = [list(map(int, row.split())) for row in await page.locator("#times tr").all_inner_texts()]
        return rows, _recorded_waits_ms(np.array(await page.evaluate("peaks"), np.float32))


def _measure_call(agent_flags: list[str]) -> None:
    with running_server(["--model", "piper"]) as server, tempfile.TemporaryDirectory() as folder:
        questions = [np.pad(each, (0, round(_ANSWER_S * _RATE))) for each in asyncio.run(_spoken_questions(server.url))]
        speech = np.pad(np.concatenate(questions), (round(_LEAD_IN_S * _RATE), 0))
        (microphone := Path(folder, "questions.wav")).write_bytes(wav_bytes(to_s16le(speech), _RATE))
        command = sys.executable, str(_EXAMPLE / "agent.py"), "--port", "0", "--voxwire", server.url, *agent_flags
        with running_program(command, ready_line=r"is running on (https?://\S+)(.*)") as agent:
            rows, waits_ms = asyncio.run(_converse(agent.url, microphone, speech.size / _RATE))
    if not (rows and waits_ms):
        raise SetupError(f"no question was answered within {_ANSWER_S:g} s; is the machine busy?")
    print(f"{len(rows)} of {len(_QUESTIONS)} questions were answered. By the recordings, in ms:", *waits_ms)
    columns = {**dict(zip(_STAGES, zip(*rows, strict=True), strict=True)), "total, by the recordings": waits_ms}
    figures = [[name, *(f"{of(times):.0f}" for of in (median, min, max))] for name, times in columns.items()]
    print_table(["ms", "median", "least", "most"], figures)


async def _compare_whisper(name: str, clips: list[tuple[str, Samples]], thread: ThreadPoolExecutor) -> list[list[str]]:
    transformers: Any = importlib.import_module("transformers")
    ours = importlib.import_module("recogniser").Recogniser(name, thread)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)

    async def plain(samples: Samples) -> str:
        tokens = model.generate(**processor(samples, sampling_rate=_RATE, return_tensors="pt"))
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0])

    rows = []
    for label, transcribe in (("Whisper, the agent's", ours.transcribe), ("Whisper, plain", plain)):
        times_s, counts = [], []
        for text, samples in clips:
            started_s = time.process_time()
            counts.append(count_errors(text, await transcribe(np.pad(samples, _RATE // 5))))
            times_s.append(time.process_time() - started_s)
        errors, words = np.sum(counts, axis=0)
        rows.append([label, f"{1000 * median(times_s):.0f}", f"{errors} errors in {words} words"])
    return rows


async def _compare_language_model(name: str, thread: ThreadPoolExecutor) -> list[list[str]]:
    """Both begin each answer of one conversation. The plain model keeps no cache from one turn to the next."""
    transformers: Any = importlib.import_module("transformers")
    ours = importlib.import_module("local_model").LocalModel(name, thread)
    history = importlib.import_module("conversation").History()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    our_times_s, plain_times_s, same = [], [], 0
    for question in _QUESTIONS:
        ours.prepare(history.messages())
        thread.submit(int).result()  # In a call, this is done while the user speaks.
        messages, started_s, text = history.messages(question), time.process_time(), ""
        async with contextlib.aclosing(ours.reply(messages)) as tokens:
            for _ in range(_TIMED_TOKENS):
                text += await anext(tokens, "")
        our_times_s.append(time.process_time() - started_s)
        started_s = time.process_time()
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=_TIMED_TOKENS, do_sample=False)[
            0, prompt.input_ids.shape[1] :
        ]
        plain_times_s.append(time.process_time() - started_s)
        same += text == tokenizer.decode(written, skip_special_tokens=True)
        history.add("user", question)
        history.add("assistant", text)
    return [
        ["language model, the agent's", f"{1000 * median(our_times_s):.0f}", f"{same} of {len(_QUESTIONS)} the same"],
        ["language model, plain", f"{1000 * median(plain_times_s):.0f}", ""],
    ]


def _measure_models(agent_flags: list[str], recordings: Path | None) -> None:
    sys.path.insert(0, str(_EXAMPLE))
    agent = importlib.import_module("agent")
    flags = agent.parse_flags(agent_flags)
    with running_server(["--model", "piper"]) as server:
        clips = list(zip(_QUESTIONS, asyncio.run(_spoken_questions(server.url)), strict=True))
    for file in sorted(recordings.glob("*.wav")) if recordings else ():
        pcm, sample_rate = read_wav(file.read_bytes())
        clips.append((file.with_suffix(".txt").read_text("utf-8"), resample(from_s16le(pcm), sample_rate, _RATE)))
    with ThreadPoolExecutor(1) as thread:
        rows = asyncio.run(_compare_whisper(flags.whisper, clips, thread))
        rows += asyncio.run(_compare_language_model(flags.chat_model or agent.LOCAL_MODEL, thread))
    print_table(["", "median CPU ms", ""], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure examples/agent. Any other flag is passed to the agent.")
    parser.add_argument("what", choices=["call", "models"])
    parser.add_argument("--recordings", type=Path, help="for models: a folder of more clips, as NAME.wav and NAME.txt")
    arguments, agent_flags = parser.parse_known_args()
    if arguments.what == "call":
        _measure_call(agent_flags)
    else:
        _measure_models(agent_flags, arguments.recordings)


if __name__ == "__main__":
    main()
