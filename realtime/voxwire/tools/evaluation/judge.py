"""Scores what was spoken."""

import hashlib

from voxwire.audio.pcm import duration_s, from_s16le
from voxwire.base.extras import require_extra
from voxwire.recognition.errors import count_errors
from voxwire.tools.evaluation.faults import find_faults
from voxwire.tools.evaluation.recorder import SpokenItem
from voxwire.tools.evaluation.scores import Score


class Judge:
    def __init__(self, whisper: str) -> None:
        require_extra("whisper", "transformers")
        from voxwire.recognition.whisper import Whisper

        self._whisper = Whisper(whisper)
        self._heard: dict[tuple[bytes, int], str] = {}

    def score(self, recording: SpokenItem) -> Score:
        """A recording that failed has lost every word."""
        item, key = recording.item, (hashlib.sha256(recording.pcm).digest(), recording.sample_rate)
        if recording.pcm and key not in self._heard:
            self._heard[key] = self._whisper.transcribe(
                from_s16le(recording.pcm), recording.sample_rate, item.language, in_words=True
            )
        said, heard = item.say or item.text, self._heard.get(key, "")
        errors, units = count_errors(said, heard)
        return Score(
            number=item.number,
            group=item.group,
            condition=recording.condition,
            text=item.text,
            heard=heard,
            errors=errors,
            units=units,
            duration_s=duration_s(len(recording.pcm), recording.sample_rate) if recording.pcm else 0.0,
            faults=find_faults(recording.pcm, recording.sample_rate, said) if recording.pcm else {},
            failure=recording.error,
        )
