"""The texts that the simulated listeners ask for, and recordings of them for the simulated device to return."""

from voxwire.audio.pcm import Samples, from_s16le
from voxwire.audio.resampler import resample
from voxwire.tools.bench.prompts import PROMPTS

SAMPLE_RATE = 48000
_SENTENCES = 3  # in one utterance

UTTERANCES = tuple(
    " ".join(PROMPTS[(first + 5 * n) % len(PROMPTS)] for n in range(_SENTENCES)) for first in range(len(PROMPTS))
)


def record_with_piper() -> dict[str, Samples]:
    """Each prompt, as the default Piper voice says it."""
    from voxwire.config import Config
    from voxwire.tools.bench.peers import DirectBackend

    piper = DirectBackend(Config(model="piper"), seed=0)
    return {
        text: resample(from_s16le(b"".join(piper.stream(text))), piper.sample_rate, SAMPLE_RATE) for text in PROMPTS
    }
