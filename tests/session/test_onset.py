import pytest

from tests.doubles import levels
from tests.serving import serving
from voxwire.client import connect


@pytest.mark.parametrize(("trims", "silent_ms"), [(True, 20), (False, 320)])
async def test_only_the_silence_before_an_utterance_is_cut(backend, trims, silent_ms):
    async with serving(backend, engine={"trim_silence": trims}) as url, connect(url) as client:
        pcm = await (await client.speak("0 0 11 12 0 0 13!")).read()
    silence, speech = pcm[: 96 * silent_ms], pcm[96 * silent_ms :]
    assert (any(silence), levels(speech)) == (False, [11, 12, 0, 0, 13])
