import pytest

from tests.doubles import levels, words
from tests.production.callers import ONE, TRANSPORTS, TWO, bearer, keys, samples, say, total, upload
from tests.serving import eventually, serving
from voxwire.client import connect


@pytest.fixture
async def url(backend, tmp_path):
    async with serving(backend, keys=keys(), data_dir=str(tmp_path), cache={"max_mb": 2}) as url:
        backend.opened.clear()
        yield url


async def cache_bytes(http, url):
    return total(await samples(http, url, ONE), "voxwire_cache_bytes")


@pytest.mark.parametrize("options", [{}, {"speed": 1.5, "sample_rate": 16000}])
async def test_what_is_cached_equals_what_is_made(url, backend, options):
    async def hear(key):
        async with connect(url, api_key=key) as client:
            utterance = await client.speak("1 2 3 4 5 6. TONE 7 8 9 10 11 12.", marks=True, **options)
            pcm, heard = await utterance.read(), (await utterance.cancel(played_ms=500))["heard_text"]
        marks = [[mark for event in utterance.marks for mark in event[kind]] for kind in ("words", "visemes")]
        return utterance.done["timing"].get("cached", False), (pcm, marks, heard)

    await say(url, "websocket", ONE, "1 2 3 4 5 6. TONE 7 8 9 10 11 12.")
    (was_cached, cached), (was_shared, made) = await hear(ONE), await hear(TWO)
    assert (was_cached, was_shared, len(backend.opened)) == (True, False, 4)
    assert cached == made


async def test_every_transport_uses_it_and_whatever_shapes_the_audio_is_in_its_key(url, backend):
    assert [await say(url, transport, ONE) for transport in TRANSPORTS] == ["complete"] * 3
    assert backend.opened == ["1 2"]
    changes = {"text": "2 1", "voice": "other", "seed": 1, "instructions": "low", "inference_timesteps": 4}
    for name, value in (changes | {"normalize": True, "language": "zh"}).items():
        backend.opened.clear()
        for _ in range(2):
            await say(url, "websocket", ONE, **{name: value})
        assert len(backend.opened) == 1, name


async def test_it_never_holds_what_did_not_complete(http, url):
    for text in ("1 CRASH", "1 NAN", "1 RUNAWAY"):
        assert await say(url, "websocket", ONE, text) != "complete"
    async with connect(url, api_key=ONE) as client:
        await anext(utterance := await client.speak("1 DRAG 3"))
        await utterance.cancel()
        assert await cache_bytes(http, url) == 0
        assert levels(await (await client.speak("1 DRAG 3")).read()) == [1, 50, 3]
    assert await cache_bytes(http, url) > 0


async def test_it_is_bounded_and_forgets_a_deleted_voice(http, url):
    await upload(http, url, ONE)
    for seed in range(8):
        await say(url, "http", ONE, words(2), voice="mine", seed=seed)
    assert 1.5e6 < await cache_bytes(http, url) <= 2e6
    await http.delete(f"{url}/v1/audio/voices/mine", headers=bearer(ONE))

    async def is_empty():
        return await cache_bytes(http, url) == 0

    await eventually(is_empty, timeout_s=5)
