"""OmniVoice as a source: voices become the package's prompts, and each sentence comes whole."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from voxwire.backends.base import Recording, Voice
from voxwire.backends.omnivoice.batcher import Batcher
from voxwire.backends.omnivoice.model import Model, PendingSentence
from voxwire.backends.relay.source import Chunk, Order
from voxwire.base.errors import RequestError
from voxwire.recognition.whisper import Whisper


@dataclass(eq=False)
class VoiceReference:
    recording: Recording | None
    transcript: str | None
    prompt: Any = None
    preparing: asyncio.Lock = field(default_factory=asyncio.Lock)


class OmniVoiceSource:
    def __init__(self, model: Model, batcher: Batcher, whisper: Whisper) -> None:
        self._model, self._batcher, self._whisper = model, batcher, whisper
        # Apart from the model's, so that nobody else's sentence waits for a transcript.
        self._listener = ThreadPoolExecutor(1, "voxwire-whisper")

    def prepare_voice(self, voice: Voice) -> VoiceReference:
        if voice.reference and voice.prompt:
            raise RequestError("unsupported", "omnivoice takes a reference or a prompt, not both")
        recording = voice.reference or voice.prompt
        return VoiceReference(recording, voice.prompt_text.strip() or (recording.text if recording else None))

    async def speak(self, order: Order[VoiceReference]) -> AsyncGenerator[Chunk, None]:
        sentence = PendingSentence(order.text, await self._prompt(order.voice), order.options)
        self._model.check(sentence, order.max_audio_s)
        yield await self._batcher.speak(sentence, order.due_s)

    async def close(self) -> None:
        self._batcher.close()
        self._listener.shutdown(wait=False, cancel_futures=True)

    async def _prompt(self, speaker: VoiceReference) -> Any:
        async with speaker.preparing:
            if (recording := speaker.recording) and speaker.prompt is None:
                if speaker.transcript is None:
                    heard = self._listener.submit(self._whisper.transcribe, recording.samples, recording.sample_rate)
                    speaker.transcript = await asyncio.wrap_future(heard)
                if not (transcript := speaker.transcript):
                    raise RequestError("invalid_request", "no words were heard in the recording: give its transcript")
                speaker.prompt = await self._batcher.on_thread(lambda: self._model.encode(recording, transcript))
        return speaker.prompt
