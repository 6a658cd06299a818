"""Recognises the user's words with Whisper, on the CPU."""

import asyncio
import warnings
from concurrent.futures import Executor

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from recording import RATE
from torch.nn.functional import gelu

_WINDOW_SAMPLES, _FRAME_SAMPLES = 30 * RATE, 320  # Whisper's encoder gives a frame for each 20 ms of its window.
_TAIL_SAMPLES = 3 * RATE  # of silence after the speech, which is encoded with it
_SILENCE_STRIDE = 3
_TOKENS_PER_S, _SPARE_TOKENS = 8, 8  # Whisper is repeating itself if it writes more.


class Recogniser:
    """Whisper pads all speech to 30 s, so most of its time goes on silence. This encodes only the speech and a tail.

    Whisper's decoder repeats itself if the rest of the window is missing. So it is also given some frames of an empty
    window, which is encoded once.
    """

    @torch.inference_mode()
    def __init__(self, name: str, thread: Executor) -> None:
        self._thread, self._processor = thread, transformers.WhisperProcessor.from_pretrained(name)
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32).eval()
        if torch.backends.quantized.engine in ("x86", "fbgemm"):  # 8-bit products halve its time.
            with warnings.catch_warnings(action="ignore"):  # that torch means to move these functions
                layers = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
                torch.ao.quantization.quantize_dynamic(self._model, layers, inplace=True)
        self._silence = self._encode(np.zeros(RATE, np.float32), _WINDOW_SAMPLES)

    async def transcribe(self, samples: NDArray[np.float32]) -> str:
        """The samples are at 16 kHz. Speech that is longer than Whisper's window is cut at a quiet moment."""
        texts = []
        while samples.size:
            end = samples.size if samples.size <= _WINDOW_SAMPLES else _quiet_moment(samples[:_WINDOW_SAMPLES])
            texts.append(await asyncio.wrap_future(self._thread.submit(self._transcribe, samples[:end])))
            samples = samples[end:]
        return " ".join(texts).strip()

    @torch.inference_mode()
    def _transcribe(self, samples: NDArray[np.float32]) -> str:
        max_tokens = _SPARE_TOKENS + _TOKENS_PER_S * samples.size // RATE
        frames = self._encode(samples, min(samples.size + _TAIL_SAMPLES, _WINDOW_SAMPLES))
        silence = self._silence[:, frames.shape[1] :: _SILENCE_STRIDE]
        tokens = self._decode(torch.cat([frames, silence], 1), max_tokens)
        if len(tokens) == max_tokens and silence.numel():
            tokens = self._decode(self._encode(samples, _WINDOW_SAMPLES), min(2 * max_tokens, 400))
        return self._processor.decode(tokens, skip_special_tokens=True).strip()

    def _encode(self, samples: NDArray[np.float32], window_samples: int) -> torch.Tensor:
        """Run the encoder's layers, since the encoder itself refuses a short window."""
        encoder, length = self._model.model.encoder, window_samples // _FRAME_SAMPLES * _FRAME_SAMPLES
        mel = self._processor.feature_extractor(samples, sampling_rate=RATE, max_length=length, return_tensors="pt")
        frames = gelu(encoder.conv2(gelu(encoder.conv1(mel.input_features)))).transpose(1, 2)  # [1, time, dim]
        frames = frames + encoder.embed_positions.weight[: frames.shape[1]]
        for layer in encoder.layers:
            frames = layer(frames, None)
        return encoder.layer_norm(frames)

    def _decode(self, frames: torch.Tensor, max_tokens: int) -> list[int]:
        config, text = self._model.generation_config, []
        cache = transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())

        def logits_after(tokens: list[int]) -> torch.Tensor:
            output = self._model.model.decoder(torch.tensor([tokens]), None, frames, cache, use_cache=True)
            return self._model.proj_out(output.last_hidden_state[:, -1])[0]

        unread = [config.decoder_start_token_id]
        if config.is_multilingual:
            languages = list(config.lang_to_id.values())
            unread = [languages[logits_after(unread)[languages].argmax()], config.task_to_id["transcribe"]]
        unread.append(config.no_timestamps_token_id)
        while len(text) < max_tokens:
            logits = logits_after(unread)
            logits[config.suppress_tokens] = logits[config.eos_token_id + 1 :] = -torch.inf
            if (token := int(logits.argmax())) == config.eos_token_id:
                break
            text.append(token)
            unread = [token]
        return text


def _quiet_moment(samples: NDArray[np.float32]) -> int:
    """Return the middle of the quietest 100 ms in the last five seconds."""
    step, start = RATE // 10, samples.size - 5 * RATE
    return start + step * int(np.square(samples[start:]).reshape(-1, step).sum(1).argmin()) + step // 2
