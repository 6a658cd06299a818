"""Whisper, from `transformers`, which is an extra."""

from typing import Any

import numpy as np
import regex
import torch
import transformers

from voxwire.audio.pcm import Samples
from voxwire.audio.resampler import resample
from voxwire.base.errors import SetupError, first_line
from voxwire.base.revisions import pretrained_source

_RATE = 16000
_WINDOW_S = 30
_TOKENS_PER_S, _MAX_TOKENS = 14, 400  # on noise it would repeat itself for as long as it may
_LEAD_IN_S = 0.3  # it misses a word that begins at the first sample
# Without an example it stops where it would have written a figure. None of these numbers is in the evaluation.
_ENGLISH_PROMPT = "In seventeen sixty-two, the code was four six, three nine two, and it cost six euros."
_FIGURES = regex.compile(r"[0-9$€£¥%°&+=@/]")


class Whisper:
    def __init__(self, name: str) -> None:
        library: Any = transformers
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        source = pretrained_source(name)
        try:
            self._processor = library.WhisperProcessor.from_pretrained(**source)
            self._model = library.WhisperForConditionalGeneration.from_pretrained(**source, dtype=torch.float32).eval()
        except Exception as error:
            raise SetupError(f"cannot load the Whisper model {name}: {first_line(error)}") from error
        tokenizer = self._processor.tokenizer
        texts = tokenizer.batch_decode([[token] for token in range(tokenizer.eos_token_id)])
        figures = [token for token, text in enumerate(texts) if _FIGURES.search(text)]
        self._in_words = [*self._model.generation_config.suppress_tokens, *figures]
        self._english_prompt = self._processor.get_prompt_ids(_ENGLISH_PROMPT, return_tensors="pt")

    @torch.inference_mode()
    def transcribe(
        self, samples: Samples, sample_rate: int, language: str | None = None, in_words: bool = False
    ) -> str:
        """`in_words` forbids figures and signs, which would hide how a number was read."""
        samples = np.pad(samples, (round(_LEAD_IN_S * sample_rate), 0))
        duration_s = samples.size / sample_rate
        is_long = duration_s > _WINDOW_S
        shape = {"truncation": False, "padding": "longest", "return_attention_mask": True} if is_long else {}
        inputs = self._processor(
            resample(samples, sample_rate, _RATE), sampling_rate=_RATE, return_tensors="pt", **shape
        )
        options: dict[str, Any] = {"suppress_tokens": self._in_words} if in_words else {}
        if in_words and language == "en" and not is_long:
            options["prompt_ids"] = self._english_prompt
        if self._model.generation_config.is_multilingual:
            options |= {"language": language, "task": "transcribe"}
        limit = min(16 + round(_TOKENS_PER_S * duration_s), _MAX_TOKENS)
        tokens = self._model.generate(**inputs, **options, return_timestamps=is_long, max_new_tokens=limit)
        return str(self._processor.batch_decode(tokens, skip_special_tokens=True)[0]).strip()
