"""Real models, through a real server."""

import asyncio

from tests.hearing import assert_says, load_whisper, word_error_rate
from tests.serving import PATIENT, eventually, is_idle
from voxwire.audio.pcm import agreement_db, from_s16le
from voxwire.backends.base import Options
from voxwire.backends.voxcpm2.reference import load_reference
from voxwire.client import connect
from voxwire.tools.bench.process import running_server
from voxwire.tools.bench.prompts import PROMPTS
from voxwire.tools.verify.cases import Case
from voxwire.tools.verify.trace import trace_reference


async def say(url, text, **options):
    async with connect(url) as client:
        return await (await client.speak(text, **options)).read()


async def test_whisper_understands_eight_simultaneous_clients(piper_url):
    async def trickle(text, seed):
        async with connect(piper_url) as client:
            utterance = await client.speak(more=True, seed=seed)
            for start in range(0, len(text), 3):
                await utterance.append(text[start : start + 3])
            await utterance.end()
            return await utterance.read()

    texts = [" ".join(PROMPTS[first::8]) for first in range(8)]
    recordings = await asyncio.gather(*(trickle(text, seed) for seed, text in enumerate(texts)))
    assert_says(" ".join(texts), *recordings)
    await eventually(lambda: is_idle(piper_url))


async def test_the_judge_hears_the_speech_and_not_the_text_that_it_expects(piper_url):
    samples = from_s16le(await say(piper_url, PROMPTS[6], seed=1))
    guess = PROMPTS[6].replace("left", "right").replace(" and follow", " and then follow")
    heard = load_whisper().skim(samples, 48000, "en", guess=guess)
    assert word_error_rate([PROMPTS[6]], [heard]) == 0 < word_error_rate([guess], [heard])


async def test_a_seed_repeats_and_no_seed_varies(piper_url):
    seeded, again, unseeded = [from_s16le(await say(piper_url, PROMPTS[0], seed=seed)) for seed in (7, 7, None)]
    assert agreement_db(seeded, again) > 70
    assert agreement_db(seeded, unseeded) < 10


async def test_voxcpm2_over_the_socket_is_the_packages_own_audio(tiny_checkpoint):
    requests = [
        Case("", PROMPTS[n], options=Options(n, "warm" if n % 2 else None, 1.0 + n, 4 + n // 2)) for n in range(4)
    ]
    brief_start = {"VOXWIRE_VOXCPM2_INFERENCE_TIMESTEPS": "2", "VOXWIRE_TEXT_LANGUAGE": "en"}
    with running_server(["--checkpoint", str(tiny_checkpoint), "--device", "cpu"], PATIENT | brief_start) as server:
        names = "seed", "instructions", "cfg_value", "inference_timesteps"
        options = ({name: getattr(case.options, name) for name in names} for case in requests)
        calls = (say(server.url, case.text, voice="random", **o) for case, o in zip(requests, options, strict=True))
        recordings = await asyncio.gather(*calls)
    reference = load_reference(tiny_checkpoint, max_length=512)
    for case, pcm in zip(requests, recordings, strict=True):
        assert agreement_db(trace_reference(reference, case, 500).audio, from_s16le(pcm)) > 60
