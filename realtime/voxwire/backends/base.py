"""The seam between the engine and a model. Only the engine's thread calls a backend."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np

from voxwire.audio.pcm import Samples
from voxwire.marks.timing import Timing
from voxwire.text.segments import Segment

if TYPE_CHECKING:  # The GPU check runs without the packages that it needs.
    from voxwire.text.language_tags import VoiceLanguage


@dataclass(frozen=True)
class Origin:
    revision: str | None = None  # on the hub
    checksums: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(sorted(self.checksums.values())).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Capabilities:
    model: str
    description: str  # checkpoint, device and precision, for the start-up line
    sample_rate: int
    slots: int
    voices: tuple[str, ...]
    options: frozenset[str] = frozenset()  # beyond those that the session gives every model
    gives_timing: bool = False
    can_clone: bool = False
    invents_speakers: bool = False  # without a recording, each segment has a new one, at a loudness of its own
    default_description: str = ""  # of the speaker that it invents for `default`
    describes_in_brackets: bool = False  # its users write a description before the text
    recovers: bool = False  # its failures are another server's, and to restart this one would not help
    language: str | None = None  # the code of the only one that its default voice speaks
    # Of each of `voices`, if each speaks only one. A request that names no voice gets the first of its language.
    voice_languages: Mapping[str, "VoiceLanguage"] = field(default_factory=dict)
    # Given the tag of a language that no voice speaks, returns a clause that tells the user how to get one.
    how_to_add_voice: Callable[[str], str] = lambda tag: "this model has no voice for it"
    # Given a name that is not among `voices`, such as a mix of two, returns that voice or None. It runs on the event
    # loop, so it must be quick. It may raise a RequestError.
    compose_voice: Callable[[str], "Voice | None"] = lambda name: None
    sample_text: str | None = None  # a long sentence to warm up on, if the default voice may not read English
    compiles_when_first_run: bool = True  # for each shape, so that warming up must run everything twice
    forecasts_work: bool = False  # its patches differ in length, so it has `remaining_work` and `expected_work`
    weights: str = ""  # tells one checkpoint from another, whatever its path or precision
    token_s: float | None = None  # the audio of one generated token, for a model that has them
    warnings: tuple[str, ...] = ()  # each names a fast path that failed, and what runs instead
    origin: Origin = field(default_factory=Origin)
    device: str = "cpu"
    fast_paths: tuple[str, ...] = ()  # those in use
    # Why the other server that makes its audio cannot speak just now, or None. Any thread may call it.
    outage: Callable[[], str | None] = lambda: None


@dataclass(frozen=True)
class Recording:
    samples: Samples
    sample_rate: int
    text: str | None = None  # what an anchor says, if it is whole


@dataclass(frozen=True, eq=False)
class Voice:
    name: str = "default"
    reference: Recording | None = None  # whose timbre to clone
    prompt: Recording | None = None  # speech to continue
    prompt_text: str = ""  # what `prompt` says
    description: str | None = None  # sessions pass it on as `instructions`
    language: "VoiceLanguage | None" = None  # if it speaks only one


@dataclass(frozen=True)
class Options:
    seed: int
    instructions: str | None = None
    cfg_value: float | None = None
    inference_timesteps: int | None = None
    language: str | None = None  # a code or a name, as the client gave it
    is_live: bool = True
    needs_seed: bool = True  # false if `seed` is only a random draw, which a backend is free to leave unused
    own_voice: str | None = None  # its name, if it is one of `voice_languages`, whose costs may differ

    def segment_seed(self, segment: Segment) -> int:
        """The first segment takes the seed as it is, so that it can be compared with other runtimes."""
        if segment.index == 0:
            return self.seed
        return int(np.random.SeedSequence([self.seed, segment.index]).generate_state(1)[0])


class Worker(NamedTuple):
    """What makes the audio, where the engine's thread does not. It warms up and measures itself."""

    rtf: float  # of one stream
    lanes: float = 1.0  # the streams that it makes in the time of one


class Kind(NamedTuple):
    """Streams share a step only with their own kind, and each kind has its own cost."""

    name: str
    max_batch: int = 1
    solver_steps: int = 1
    worker: Worker | None = None
    # Its work is too long for one step, so each step does a part, and only the last gives audio. Its cost must be in
    # proportion to its size, with no fixed time for a step.
    is_divided: bool = False
    # If it is not 0, each stream of a step runs on a thread of its own, and a stream that is alone on this many.
    lone_threads: int = 0

    def sizes_of_steps(self, sizes: Iterable[float]) -> list[float]:
        """Return the size of a step for the first of these works, for the first two, and so on."""
        if not self.lone_threads:
            return list(accumulate(sizes))
        # Every thread waits for the largest work.
        alone, *shared = (largest * self.max_batch for largest in accumulate(sizes, max))
        return [alone / self.lone_threads, *shared]


class Work(NamedTuple):
    """One stream's part in one step."""

    kind: Kind
    size: float  # in any unit that the cost is linear in
    audio_s: float = 0.0  # zero for work that only prepares
    awaits: Future[None] | None = None  # the stream gets no step until this is done
    part_size: float = 0.0  # of divided work, what the next step does. `size` is then all that remains.

    @property
    def step_size(self) -> float:
        return self.part_size or self.size


@dataclass(frozen=True)
class Patch:
    """What one step made of one stream. It may hold no samples."""

    samples: Samples
    last: bool = False
    hit_length_limit: bool = False
    timing: Timing | None = None  # no later than the audio in which it begins
    worker_s: float = 0.0  # what it took a worker to make


class Stream(Protocol):
    @property
    def next_work(self) -> Work: ...


VoiceT = TypeVar("VoiceT")
StreamT = TypeVar("StreamT", bound=Stream)


class Backend(Protocol[VoiceT, StreamT]):
    capabilities: Capabilities

    def steady_work(self, options: Options) -> Work:
        """The step that such a stream repeats once it is under way."""

    def remaining_work(self, stream: StreamT) -> Iterable[Work]:
        """With `forecasts_work`: an estimate of all that the stream still needs, in order, and nothing once it ends."""
        return ()

    def expected_work(self, segment: Segment, options: Options) -> Iterable[Work]:
        """With `forecasts_work`: the same for a segment that is still to be opened. It must be quick."""
        return ()

    def prepare_voice(self, voice: Voice) -> VoiceT:
        """Return at once: long work is done in the steps of the first stream that needs it."""

    def open(self, segment: Segment, voice: VoiceT, options: Options, lead_s: float = 0.0) -> StreamT:
        """Take a slot. `lead_s` is how much audio the listener has in hand, or should have after the first patch."""

    def step(self, streams: Sequence[StreamT]) -> list[Patch]:
        """Do the `next_work` of streams of one kind, without waiting on I/O.

        If this raises, it must be safe to step each stream again: that is how the one at fault is found.
        """

    def launch(self, streams: Sequence[StreamT]) -> Callable[[], list[Patch]]:
        """Start a `step`, and return the function that finishes it.

        Between the two, the engine sends out the audio of the step before, and calls nothing else on the backend.
        A backend whose device works by itself queues its work here, so that the device never waits for that audio.
        Work that keeps this thread busy belongs in the function returned, or the audio would wait for it.
        """
        return lambda: self.step(streams)

    def close(self, stream: StreamT) -> None:
        """Free the slot."""

    def shut_down(self) -> None:
        """End its threads and programs, if it has any."""
        return
