"""What a user would run instead of the server, in process and at its best."""

import contextlib
import math
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, Protocol

import httpx

from voxwire.audio.pcm import to_s16le
from voxwire.backends.base import Backend, Options, Patch, Voice
from voxwire.backends.catalog import load_backend
from voxwire.backends.upstream.dialects import DIALECTS
from voxwire.base.errors import SetupError, first_line
from voxwire.base.extras import require_extra
from voxwire.base.threads import usable_cores
from voxwire.client import _authorization
from voxwire.config import Config, UpstreamConfig
from voxwire.text.reader import Style, read_whole
from voxwire.text.segments import Segment
from voxwire.tools.bench.figures import PATCH_S
from voxwire.tools.bench.http import Packets
from voxwire.tools.bench.measure import Measurement
from voxwire.tools.bench.prompts import PROMPTS

Audio = Generator[bytes, None, None]

_PROMPT_POSITIONS, _MAX_PATCHES = 256, 384  # enough for any of the prompts, and a clip of 30 s


class Peer(Protocol):
    name: str
    sample_rate: int

    def stream(self, text: str) -> Audio:
        """The call may set things up. Only the iteration is timed."""


def measure_peer(peer: Peer, text: str, max_audio_s: float | None) -> Measurement:
    with contextlib.closing(peer.stream(text)) as audio:
        measurement = Measurement(text)
        for pcm in audio:
            measurement.hear(pcm, peer.sample_rate, time.monotonic())
            if measurement.has(max_audio_s):
                break
    measurement.rtf = measurement.total_s / measurement.audio_s if measurement.audio_s else None
    return measurement


def patches_alone(backend: Backend[Any, Any], stream: Any) -> Generator[Patch, None, None]:
    """Step one stream, with no engine around it, until it ends or this generator is closed."""
    try:
        while True:
            if news := stream.next_work.awaits:
                news.result()
            yield (patch := backend.step([stream])[0])
            if patch.last:
                return
    finally:
        backend.close(stream)


class DirectBackend:
    """voxwire's own model with no server around it, which shows what the server adds."""

    name = "the backend, called directly"

    def __init__(self, config: Config, seed: int) -> None:
        self._backend, self._options = load_backend(config), Options(seed)
        self._voice = self._backend.prepare_voice(Voice())
        self.sample_rate = self._backend.capabilities.sample_rate

    def stream(self, text: str) -> Audio:
        return self._speak(list(read_whole(text, Style("en"))))

    def _speak(self, segments: list[Segment]) -> Audio:
        for segment in segments:
            stream = self._backend.open(segment, self._voice, self._options)
            with contextlib.closing(patches_alone(self._backend, stream)) as patches:
                yield from (to_s16le(patch.samples) for patch in patches if patch.samples.size)


class DirectUpstream:
    """The server that voxwire fronts, asked by a client of its own."""

    name = "the upstream server, called directly"

    def __init__(self, config: UpstreamConfig, seed: int) -> None:
        self._config, self._dialect, self._seed, self.sample_rate = config, DIALECTS[config.dialect], seed, 0
        # A serial server would wait on an idle connection.
        headers = _authorization(config.api_key) | ({"Connection": "close"} if self._dialect.is_serial else {})
        self._client = httpx.Client(headers=headers, timeout=config.timeout_s)

    def stream(self, text: str) -> Audio:
        body = self._dialect.body(text, {**self._config.fields, "seed": self._seed})
        try:
            with self._client.stream("POST", self._dialect.url(self._config.url or ""), json=body) as response:
                packets = Packets(self._dialect.reader(response.raise_for_status().headers))
                for pcm in filter(None, map(packets.push, response.iter_bytes())):
                    self.sample_rate = packets.reader.sample_rate
                    yield pcm
        except (httpx.HTTPError, ValueError) as error:
            raise SetupError(f"{self.name}, failed: {first_line(error)}") from error


class StockPiper:
    def __init__(self, config: Config) -> None:
        require_extra("piper", "piper", "onnxruntime")
        from piper import PiperVoice

        from voxwire.backends.piper.files import find_voice

        self.path = find_voice(config.checkpoint)
        self._voice = PiperVoice.load(self.path)
        self.sample_rate: int = self._voice.config.sample_rate
        sessions = {"its default threads": self._voice.session}
        sessions |= {f"threads={threads}": piper_session(self.path, threads) for threads in thread_counts()}

        def best_rtf(setting: str) -> float:
            self._voice.session = sessions[setting]
            return min(measure_peer(self, PROMPTS[4], None).rtf or 0.0 for _ in range(4))

        best = min(sessions, key=best_rtf)
        self._voice.session = sessions[best]
        self.name = f"stock Piper ({best})"

    def stream(self, text: str) -> Audio:
        return (chunk.audio_int16_bytes for chunk in self._voice.synthesize(text))


def piper_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


class VoxcpmPackage:
    def __init__(self, model: Any, name: str, positions: int, **arguments: Any) -> None:
        self._model, self.name, self._positions, self._arguments = model, name, positions, arguments
        self.sample_rate: int = model.sample_rate

    def stream(self, text: str) -> Audio:
        for lm in (self._model.base_lm, self._model.residual_lm):
            if lm.kv_cache.max_length != self._positions:
                lm.setup_cache(1, self._positions, self._model.device, self._model._dtype())
        return self._patches(text)

    def generate(self, text: str) -> Any:
        """Whole, and only once: by default it would make a runaway again."""
        return self._model.generate(target_text=text, retry_badcase=False, **self._arguments)

    def _patches(self, text: str) -> Audio:
        with contextlib.closing(self._model.generate_streaming(target_text=text, **self._arguments)) as patches:
            for patch in patches:
                yield to_s16le(patch[0].numpy())


def voxcpm_packages(
    config: Config, clip: Path | None, max_audio_s: float | None, sampling: dict[str, Any]
) -> list[VoxcpmPackage]:
    """It attends over its whole cache at every step. So it runs as published, and with a cache cut to fit."""
    from voxwire.backends.voxcpm2.devices import choose_device
    from voxwire.backends.voxcpm2.reference import load_reference, reference_checkpoint

    folder, device = reference_checkpoint(config.checkpoint), choose_device(config.device)
    model = load_reference(folder, str(device), optimize=device.type == "cuda")
    tuning = _tune_for_cpu(model) if device.type == "cpu" else model.config.dtype
    patches = min(math.ceil(max_audio_s / PATCH_S), _MAX_PATCHES) if max_audio_s else _MAX_PATCHES
    lengths = [model.config.max_length, patches + (_PROMPT_POSITIONS if clip else _PROMPT_POSITIONS // 2)]
    return [
        VoxcpmPackage(model, f"voxcpm package ({tuning}, cache {n})", n, reference_wav_path=str(clip or ""), **sampling)
        for n in (lengths[:1] if device.type == "cuda" else lengths)  # Its compiled graphs hold the first cache.
    ]


def _tune_for_cpu(model: Any) -> str:
    """Leaves it in the precision and on the threads that were fastest, on a short trial."""
    import torch

    def trial_s(dtype: str, threads: int) -> float:
        torch.set_num_threads(threads)
        model.config.dtype = dtype
        for part in model.children():
            part.to(torch.float32 if part is model.audio_vae else model._dtype())
        for lm in (model.base_lm, model.residual_lm):
            lm.setup_cache(1, _PROMPT_POSITIONS, model.device, model._dtype())
        trial = VoxcpmPackage(model, "", _PROMPT_POSITIONS, inference_timesteps=4)
        return min(measure_peer(trial, PROMPTS[0], 2 * PATCH_S).total_s for _ in range(2))

    dtype = min(("bfloat16", "float32"), key=lambda dtype: trial_s(dtype, usable_cores()))
    threads = min(thread_counts(), key=lambda threads: trial_s(dtype, threads))
    torch.set_num_threads(threads)
    return f"{dtype}, threads={threads}"


def thread_counts() -> set[int]:
    cores = usable_cores()
    return {min(cores, 4), max(1, cores // 2), cores}
