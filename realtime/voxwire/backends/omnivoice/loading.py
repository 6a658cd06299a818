"""Loads OmniVoice, and measures it."""

import asyncio
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from voxwire.backends.base import Capabilities, Options, Voice, Worker
from voxwire.backends.hub import download_folder, verified_origin
from voxwire.backends.relay.backend import Relay
from voxwire.backends.relay.trial import trial
from voxwire.backends.voxcpm2.devices import choose_device
from voxwire.base.errors import SetupError, first_line
from voxwire.base.extras import how_to_install
from voxwire.config import Config
from voxwire.recognition.whisper import Whisper

try:
    with warnings.catch_warnings(record=True):  # pydub looks for an ffmpeg that it is never asked to use.
        import omnivoice  # noqa: F401

    from voxwire.backends.omnivoice.batcher import Batcher
    from voxwire.backends.omnivoice.model import USUAL_STEPS, Model
    from voxwire.backends.omnivoice.source import OmniVoiceSource, VoiceReference
except (ImportError, OSError) as error:
    raise SetupError(
        f"omnivoice does not load: {first_line(error)}. Its torchaudio must be built for its torch. "
        f"{how_to_install('omnivoice')}"
    ) from error

_PUBLISHED = "k2-fsa/OmniVoice"
_SLOTS, _GPU_BATCH, _CPU_BATCH = 64, 16, 4
_SLOW_DEVICE_FACTOR = 10
_DEFAULT_DESCRIPTION = "young adult, moderate pitch"  # It knows only a few dozen words.


def load_omnivoice(config: Config) -> Relay[VoiceReference]:
    device, name = choose_device(config.device), config.checkpoint or _PUBLISHED
    folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else download_folder(name)
    if not (weights := sorted(folder.glob("*.safetensors"))):
        raise SetupError(f"{folder} is not an OmniVoice checkpoint: it has no .safetensors file")
    origin = verified_origin(weights)
    if config.engine.threads:
        torch.set_num_threads(config.engine.threads)
    try:
        model = Model(folder, device)
    except Exception as error:
        raise SetupError(f"cannot load {folder} as OmniVoice: {first_line(error)}") from error
    is_gpu = device.type == "cuda"
    max_batch = _GPU_BATCH if is_gpu else _CPU_BATCH
    batcher = Batcher(model, max_batch, config.engine.stuck_timeout_s * (1 if is_gpu else _SLOW_DEVICE_FACTOR))
    source = OmniVoiceSource(model, batcher, Whisper(config.omnivoice.whisper))
    capabilities = Capabilities(
        model="omnivoice",
        description=f"{name} on {device}, {str(model.dtype).removeprefix('torch.')}",
        sample_rate=model.sample_rate,
        slots=config.engine.slots or _SLOTS,
        voices=("default", "random"),
        options=frozenset({"instructions", "cfg_value", "inference_timesteps"}),
        can_clone=True,
        invents_speakers=True,
        default_description=_DEFAULT_DESCRIPTION,
        weights=origin.fingerprint,
        origin=origin,
        device=str(device),
    )

    async def start() -> tuple[Capabilities, Callable[[Options], Worker]]:
        alone, lanes = await trial(source, Voice()), 1.0
        if alone.rtf < 1:
            together, *_ = await asyncio.gather(*(trial(source, Voice()) for _ in range(max_batch)))
            lanes = max(1.0, max_batch * alone.took_s / together.took_s)
        # A cloned sentence reads its recording too, which is about as long again.
        return capabilities, lambda asked: Worker(
            2 * alone.rtf * (asked.inference_timesteps or USUAL_STEPS) / USUAL_STEPS, lanes
        )

    return Relay(source, start)
