"""Counts the words that a caller loses on a link with 5% loss and a round trip of 100 ms, against a clean link.

    python -m voxwire.tools.measure.lossy_calls record FOLDER
    python -m voxwire.tools.measure.lossy_calls score FOLDER

`record` wants an idle Linux machine. Chromium calls a Piper server through two NATs with voxwire.js, and records what
its jitter buffer plays. Every link gets the same audio, from the server's cache. `score` has Whisper transcribe the
recordings, and keeps the transcripts beside them.
"""

import argparse
import asyncio
import base64
import json
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from playwright.async_api import BrowserContext

from voxwire.base.terminal import print_table, show_progress
from voxwire.recognition.errors import count_errors
from voxwire.tools.bench.process import RunningServer, running_program, running_server
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.evaluation.items import ITEMS
from voxwire.tools.measure.sounds import read_recording
from voxwire.tools.network.browser import callers_browser
from voxwire.tools.network.internet import FORWARDED_UDP_PORTS, SERVER_PUBLIC, SmallInternet, small_internet

_LOSS_PERCENT, _ROUND_TRIP_MS = 5, 100
_CALLS, _PORT = 12, 8091  # at once
_PASSAGE_WORDS = 28  # at least; Whisper takes as long over a sentence as over 30 s
_WHISPER, _WHISPER_RATE = "openai/whisper-base", 16000


class _Condition(NamedTuple):
    name: str
    asks_for_fec: bool = True


_CLEAN, _LOSSY = _Condition("clean"), (_Condition("lossy"), _Condition("lossy without FEC", asks_for_fec=False))

_FILL_CACHE = """async (texts) => {
  for (const input of texts) {
    const request = { method: "POST", headers: { "Content-Type": "application/json" } };
    const response = await fetch("/v1/audio/speech", { ...request, body: JSON.stringify({ input, seed: 0 }) });
    if (!response.ok) throw new Error(await response.text());
    await response.arrayBuffer();
  }
}"""
# Resolves to each text's recording, in base64, and to each call's statistics.
_RECORD = """async ({ texts, calls, asksForFec }) => {
  const { connect } = await import("/voxwire.js");
  const send = fetch;
  window.fetch = (url, options) => asksForFec || !options?.body ? send(url, options)
    : send(url, { ...options, body: options.body.replace("useinbandfec=1", "useinbandfec=0") });
  const clients = await Promise.all(Array.from({ length: calls }, () => connect({ transport: "webrtc" })));
  const waiting = [...texts.keys()], recordings = [];
  const context = new AudioContext({ sampleRate: 16000 });
  await Promise.all(clients.map(async (client) => {
    const heard = new MediaStreamAudioDestinationNode(context, { channelCount: 1 });
    context.createMediaStreamSource(client.output.mediaStream).connect(heard);
    for (let index; (index = waiting.shift()) !== undefined; ) {
      const recorder = new MediaRecorder(heard.stream, { mimeType: "audio/webm;codecs=pcm" });
      const recorded = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
      recorder.start();
      const done = await client.speak(texts[index], { seed: 0, marks: false }).done;
      if (!done.timing?.cached) throw new Error(`not spoken from the cache: ${JSON.stringify(done)}`);
      await new Promise((resolve) => setTimeout(resolve, 400));
      recorder.stop();
      recordings[index] = recorded;
    }
  }));
  const stats = await Promise.all(peers.map(async (peer) => {
    const report = await peer.getStats();
    const of = (type) => [...report.values()].find((stats) => stats.type === type);
    const pair = report.get(of("transport").selectedCandidatePairId);
    return { ...of("inbound-rtp"), roundTripS: pair.currentRoundTripTime };
  }));
  await Promise.all(clients.map((client) => client.close()));
  const inBase64 = async (blob) => new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").pop());
    reader.readAsDataURL(blob);
  });
  return { stats, recordings: await Promise.all((await Promise.all(recordings)).map(inBase64)) };
}"""


def _passages() -> list[str]:
    """The benchmark's sentences and the evaluation's English ones, with their numbers in words."""
    texts = [*PROMPTS, *(item.say or item.text for item in ITEMS if item.group in ("english", "long", "numbers"))]
    passages = [""]
    for sentence in (sentence for text in texts for sentence in re.split(r"(?<=[.?!]) ", text)):
        if len(passages[-1].split()) >= _PASSAGE_WORDS:
            passages.append("")
        passages[-1] = f"{passages[-1]} {sentence}{'.' * sentence[-1].isalnum()}".strip()
    return passages


def _serving(internet: SmallInternet) -> AbstractContextManager[RunningServer]:
    with running_server(["--model", "piper"]):  # This fetches the voice, which the test network could not.
        pass
    settings = {
        "HF_HUB_OFFLINE": "1",
        "VOXWIRE_CACHE_MAX_MB": "200",
        "VOXWIRE_WEBRTC_BIND_ADDRESS": "0.0.0.0",
        "VOXWIRE_WEBRTC_PUBLIC_ADDRESS": SERVER_PUBLIC,
        "VOXWIRE_WEBRTC_UDP_PORTS": json.dumps(FORWARDED_UDP_PORTS),
        "VOXWIRE_ALLOWED_HOSTS": json.dumps([SERVER_PUBLIC]),
    }
    flags = "--model", "piper", "--host", "0.0.0.0", "--port", str(_PORT), "--allow-no-key"
    return running_program(internet.server.command(sys.executable, "-m", "voxwire", "serve", *flags), settings)


async def _evaluate(browser: BrowserContext, script: str, argument: object) -> Any:
    async with await browser.new_page() as page:
        await page.goto(f"http://{SERVER_PUBLIC}:{_PORT}/health")
        return await page.evaluate(script, argument)


async def _record(folder: Path, texts: list[str]) -> None:
    async def record(condition: _Condition, calls: int) -> None:
        show_progress(f"recording: {condition.name}")
        asked = {"texts": texts, "calls": min(calls, len(texts)), "asksForFec": condition.asks_for_fec}
        outcome = await _evaluate(browser, _RECORD, asked)
        (own := folder / condition.name).mkdir(parents=True, exist_ok=True)
        (own / "calls.json").write_text(json.dumps({"texts": texts, "stats": outcome["stats"]}))
        for index, recording in enumerate(outcome["recordings"]):
            (own / f"{index}.webm").write_bytes(base64.b64decode(recording))

    with small_internet() as internet, _serving(internet):
        async with callers_browser(internet) as browser:
            await _evaluate(browser, _FILL_CACHE, texts)
            await record(_CLEAN, _CALLS)
            internet.delay_caller(_ROUND_TRIP_MS)
            internet.set_callers_router(loss_percent=_LOSS_PERCENT)
            await asyncio.gather(*(record(condition, _CALLS // len(_LOSSY)) for condition in _LOSSY))


def _link_figures(stats: Sequence[dict[str, float]]) -> list[str]:
    """Chromium discards the copy of each frame that has arrived itself, so the other copies were played."""

    def total(name: str) -> float:
        return sum(call[name] for call in stats)

    return [
        f"{1000 * median(call['roundTripS'] for call in stats):.0f}",
        f"{total('packetsLost'):.0f} of {total('packetsLost') + total('packetsReceived'):.0f}",
        f"{total('fecPacketsReceived') - total('fecPacketsDiscarded'):.0f}",
        f"{total('concealedSamples') / total('totalSamplesReceived'):.1%}",
        f"{1000 * total('jitterBufferDelay') / total('jitterBufferEmittedCount'):.0f}",
    ]


def _score(folder: Path) -> None:
    from voxwire.recognition.whisper import Whisper

    whisper, rows, clean_errors = Whisper(_WHISPER), [], None
    for name, _ in (_CLEAN, *_LOSSY):
        calls, counts = json.loads((folder / name / "calls.json").read_text()), []
        for index, text in enumerate(calls["texts"]):
            show_progress(f"transcribing: {name}, {index + 1}/{len(calls['texts'])}")
            if not (heard := folder / name / f"{index}.txt").exists():
                samples = read_recording(heard.with_suffix(".webm"), _WHISPER_RATE)
                heard.write_text(whisper.transcribe(samples, _WHISPER_RATE, "en", in_words=True))
            counts.append(count_errors(text, heard.read_text()))
        errors, words = np.array(counts).T
        clean_errors = errors if clean_errors is None else clean_errors
        added = 100 * (errors - clean_errors) / words.mean()  # in points, for each passage
        change = f"{added.mean():+.1f} ± {added.std(ddof=1) / np.sqrt(added.size):.1f}"
        rate = f"{errors.sum()} of {words.sum()}, {errors.sum() / words.sum():.1%}"
        rows.append([name, rate, change, *_link_figures(calls["stats"])])
    link = ["round trip ms", "packets lost", "frames from FEC", "concealed", "jitter buffer ms"]
    print_table(["", "word errors", "points ± standard error", *link], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["record", "score"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--passages", type=int, help="record only the first few")
    arguments = parser.parse_args()
    if arguments.action == "score":
        _score(arguments.folder)
    elif arguments.folder.exists():
        parser.error(f"{arguments.folder} exists already: name a new folder")
    else:
        asyncio.run(_record(arguments.folder, _passages()[: arguments.passages]))


if __name__ == "__main__":
    main()
