"""Takes turns with one user: it hears them, asks the language model, and speaks the answer into their call.

Recognition and the language model start at the user's first short pause, before the turn is known to be over. If the
user goes on, that work is thrown away and the turn continues.
"""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from chat import ChatError, LanguageModel, Messages
from numpy.typing import NDArray
from recording import MAX_S, Recording

from voxwire.client import Client, SpeechError, Utterance

Transcribe = Callable[[NDArray[np.float32]], Awaitable[str]]

SYSTEM_PROMPT = "You are a friendly voice assistant. Answer in one or two short, plain sentences."
_THINK_AFTER_MS = 200  # of silence
_SPEAK_AFTER_MS = 500  # of silence. While the agent speaks, it is also the silence that ends an interruption.
_MARGIN_MS = 200  # is kept on each side of the user's speech, for soft sounds that the detector misses
_MIN_SPEECH_MS = 120  # Whisper would invent words for a shorter sound.
# The answer is spoken from its first punctuation. If a model is slow to reach that, a few words will do.
_PHRASE_END = re.compile(r"[^\W\d](?:[,;!?](?!\S)|[，。！？])|[a-z]{4}\.(?!\S)")  # but not "1,000" or "Dr."
_PHRASE_WAIT_S, _MIN_PHRASE_WORDS = 0.25, 3
_MAX_HISTORY_CHARS = 8000  # Past this, the oldest turns go, and a quarter is kept.

_log = logging.getLogger("agent")


class Stopwatch:
    """Divides the time since the end of the user's speech among the stages."""

    def __init__(self, silent_ms: float = 0.0) -> None:
        self.stages_ms, self._lap_s = {"silence": silent_ms}, time.monotonic()

    def lap(self, stage: str) -> None:
        last_s, self._lap_s = self._lap_s, time.monotonic()
        self.stages_ms[stage] = self.stages_ms.get(stage, 0.0) + 1000 * (self._lap_s - last_s)


@dataclass
class SpokenTurn:
    """Speech of the user's that has had no answer yet. It may have pauses in it."""

    began_ms: int
    speech_ms: int = 0


class History:
    """What the user said, and as much of each answer as they heard."""

    def __init__(self) -> None:
        self.turns: Messages = []

    @property
    def awaits_answer(self) -> bool:
        return bool(self.turns) and self.turns[-1]["role"] == "user"

    def add(self, role: str, text: str | None) -> None:
        if text and text.strip():
            self.turns.append({"role": role, "content": text.strip()})
        # Forgetting much at once lets a model's cache of the prompt serve many turns.
        if self._chars() > _MAX_HISTORY_CHARS:
            while len(self.turns) > 1 and self._chars() > _MAX_HISTORY_CHARS / 4:
                del self.turns[0]
            if self.turns[0]["role"] == "assistant":
                del self.turns[0]

    def messages(self, question: str = "") -> Messages:
        """Turns of the user with no answer heard between them are joined, since many models need roles to alternate."""
        messages = [{"role": "system", "content": SYSTEM_PROMPT}]
        for turn in self.turns + ([{"role": "user", "content": question}] if question else []):
            if turn["role"] == messages[-1]["role"]:
                turn = {**turn, "content": f"{messages.pop()['content']} {turn['content']}"}
            messages.append(turn)
        return messages

    def _chars(self) -> int:
        return sum(len(turn["content"]) for turn in self.turns)


class Conversation:
    """Lasts as long as one call. `show` takes the fields of a message for the page."""

    def __init__(
        self,
        call: Client,
        history: History,
        transcribe: Transcribe,
        model: LanguageModel,
        show: Callable[..., Awaitable[None]],
    ) -> None:
        self._call, self._history, self._transcribe, self._model, self._show = call, history, transcribe, model, show
        self._recording = Recording()
        self._turn: SpokenTurn | None = None
        self._answering: asyncio.Task[None] | None = None
        self._utterance: Utterance | None = None  # the answer, while it can be heard
        self._is_changing_turn = asyncio.Lock()
        self._tasks = asyncio.TaskGroup()

    async def run(self, typed: asyncio.Queue[str | None]) -> None:
        """Each typed text interrupts, and gets an answer unless it is blank. None ends the conversation."""
        await self._await_user()
        async with self._tasks:
            following = self._tasks.create_task(self._follow_microphone())
            while (text := await typed.get()) is not None:
                async with self._is_changing_turn:
                    await self._stop_answer()
                    self._turn = None
                    if text.strip():
                        await self._accept(text)
                        self._answering = self._tasks.create_task(self._answer(Stopwatch()))
            async with self._is_changing_turn:
                following.cancel()
                await self._stop_answer()

    async def _follow_microphone(self) -> None:
        async for event in self._call.events():
            if isinstance(event, bytes):
                self._recording.add(event)
            else:
                async with self._is_changing_turn:
                    await self._on_event(event)

    async def _on_event(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "listening", "at_ms": at_ms}:
                self._recording.end_ms = at_ms
            case {"type": "speech_started", "at_ms": at_ms} if not self._turn:
                self._turn = SpokenTurn(at_ms)
            case {"type": "speech_started"} | {"type": "cancelled"}:  # The user goes on, or has interrupted.
                await self._stop_answer()
            case {"type": "speech_stopped", "at_ms": at_ms, "speech_ms": speech_ms} if self._turn:
                self._turn.speech_ms += speech_ms
                # If the answer is still there, the sound was too short to interrupt it, and voxwire resumes it.
                if self._utterance or self._turn.speech_ms < _MIN_SPEECH_MS:
                    self._turn = None
                else:
                    await self._stop_answer()
                    self._answering = self._tasks.create_task(self._answer_speech(self._turn.began_ms, at_ms))
            case {"type": "error", "message": message}:
                await self._show(problem=f"voxwire cannot listen: {message}.")

    async def _answer_speech(self, began_ms: int, ended_ms: int) -> None:
        stopwatch, question = Stopwatch(self._recording.end_ms - ended_ms), ""
        if ended_ms - began_ms > 1000 * (MAX_S - 1):
            await self._show(problem=f"The agent can listen for {MAX_S} s at a time. Please say that more briefly.")
        else:
            question = await self._transcribe(self._recording.between(began_ms - _MARGIN_MS, ended_ms + _MARGIN_MS))
        stopwatch.lap("recognition")
        if question:
            await self._answer(stopwatch, question)
        else:
            self._turn = None

    async def _answer(self, stopwatch: Stopwatch, question: str = "") -> None:
        """`question` is speech that the user may still add to. It joins the history when its answer begins."""
        try:
            async with contextlib.aclosing(self._model.reply(self._history.messages(question))) as tokens:
                phrase, rest = await _first_phrase(tokens)
                stopwatch.lap("model")
                if question:
                    await asyncio.sleep((_SPEAK_AFTER_MS - sum(stopwatch.stages_ms.values())) / 1000)
                    stopwatch.lap("silence")
                    await self._accept(question)
                await self._show(stages_ms=stopwatch.stages_ms)
                await self._speak(phrase, rest, tokens)
        except (ChatError, SpeechError) as error:
            if isinstance(error, SpeechError) and error.code == "connection":
                raise
            if question and not self._utterance:
                await self._accept(question)
            _log.warning("the reply failed: %s", error)
            await self._show(problem=f"The reply failed: {error}.")
            await self._remember_what_was_heard()

    async def _accept(self, question: str) -> None:
        self._history.add("user", question)
        self._turn = None
        await self._show(problem="")

    async def _speak(self, phrase: str, rest: str, tokens: AsyncIterator[str]) -> None:
        """Return when the answer has been played, or interrupted."""
        self._utterance = utterance = await self._call.speak(phrase, more=True, marks=True)
        await utterance.flush()
        await utterance.append(rest)
        await self._call.listen(silence_ms=_SPEAK_AFTER_MS)
        text = phrase + rest
        async for token in tokens:
            text += token
            await utterance.append(token)
        await utterance.end()
        await utterance.read()
        if utterance.done and utterance.done["reason"] != "cancelled":
            self._utterance = None
            self._history.add("assistant", text)
            await self._await_user()

    async def _stop_answer(self) -> None:
        if self._answering:
            self._answering.cancel()
            await asyncio.wait([self._answering])
        await self._remember_what_was_heard()

    async def _remember_what_was_heard(self) -> None:
        """Cancel the answer. If the user's voice has already stopped it, the cancel only asks how much was heard."""
        if self._utterance:
            self._history.add("assistant", (await self._utterance.cancel())["heard_text"])
            self._utterance = None
            await self._await_user()

    async def _await_user(self) -> None:
        self._model.prepare(self._history.messages())
        await self._call.listen(forward=True, silence_ms=_THINK_AFTER_MS)
        await self._show()


async def _first_phrase(tokens: AsyncIterator[str]) -> tuple[str, str]:
    """Return the first part of an answer that is worth speaking, and any text that has come after it."""
    text, first_token_s = "", None
    async for token in tokens:
        first_token_s = first_token_s or time.monotonic()
        is_overdue = time.monotonic() - first_token_s > _PHRASE_WAIT_S and len(text.split()) >= _MIN_PHRASE_WORDS
        if is_overdue and token.startswith(" "):
            return text, token
        text += token
        if end := _PHRASE_END.search(text):
            return text[: end.end()], text[end.end() :]
    if not text.strip():
        raise ChatError("the language model gave no text")
    return text, ""
