"""What a user would run instead of voxwire, in process and at its best."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, Protocol

from voxwire.audio.pcm import to_s16le
from voxwire.backends.catalog import usable_cores
from voxwire.bench.measure import Measurement
from voxwire.config import Config
from voxwire.errors import require_extra


class Peer(Protocol):
    name: str
    sample_rate: int

    def stream(self, text: str) -> Iterator[bytes]: ...


def measure_peer(peer: Peer, text: str, max_audio_s: float | None) -> Measurement:
    measurement = Measurement(text)
    for pcm in peer.stream(text):
        measurement.hear(pcm, peer.sample_rate, time.monotonic())
        if max_audio_s is not None and measurement.audio_s >= max_audio_s - 1e-6:
            break
    measurement.rtf = measurement.total_s / measurement.audio_s if measurement.audio_s else None
    return measurement


class StockPiper:
    def __init__(self, config: Config, sample_text: str) -> None:
        require_extra("piper", "piper", "onnxruntime")
        import onnxruntime
        from piper import PiperVoice

        from voxwire.backends.piper.files import find_voice

        path = find_voice(config.checkpoint)
        self._voice = PiperVoice.load(path)
        self.sample_rate: int = self._voice.config.sample_rate
        sessions = {"its default threads": self._voice.session}
        for threads in {1, usable_cores()}:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            sessions[f"threads={threads}"] = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])

        def best_rtf(setting: str) -> float:
            self._voice.session = sessions[setting]
            return min(measure_peer(self, sample_text, None).rtf or 0.0 for _ in range(4))

        best = min(sessions, key=best_rtf)
        self._voice.session = sessions[best]
        self.name = f"stock Piper ({best})"

    def stream(self, text: str) -> Iterator[bytes]:
        return (chunk.audio_int16_bytes for chunk in self._voice.synthesize(text))


class VoxcpmPackage:
    def __init__(self, config: Config) -> None:
        from voxwire.backends.voxcpm2.architecture import read_architecture
        from voxwire.backends.voxcpm2.checkpoint import find_checkpoint
        from voxwire.backends.voxcpm2.devices import choose_device, choose_dtype
        from voxwire.backends.voxcpm2.reference import TOKENIZER_FILES, load_reference

        folder, device = find_checkpoint(config.checkpoint, TOKENIZER_FILES), choose_device(config.device)
        dtype = str(choose_dtype("auto", device, read_architecture(folder).dtype)).removeprefix("torch.")
        self._model: Any = load_reference(folder, str(device), optimize=device.type == "cuda", dtype=dtype)
        self._settings = config.voxcpm2
        self.sample_rate: int = self._model.sample_rate
        self.name = f"voxcpm package ({dtype})"

    def stream(self, text: str) -> Iterator[bytes]:
        patches = self._model.generate_streaming(
            target_text=text, inference_timesteps=self._settings.inference_timesteps, cfg_value=self._settings.cfg_value
        )
        with contextlib.closing(patches):
            for patch in patches:
                yield to_s16le(patch[0].numpy())
