"""OpenAI's way of cloning, through its own SDK."""

import hashlib
import json
import os

import openai
import pytest

from tests.doubles import FakeBackend
from tests.production.callers import ONE, TWO, bearer, keys
from tests.recordings import encoded, pitch_hz, samples_in, speech_like, wav
from tests.serving import serving

SPOKEN = wav(speech_like(1, 8000, 300), 8000)


def sdk(url, key="any"):
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, _strict_response_validation=True)


def give_consent(client, name="The narrator", recording=SPOKEN):
    return client.audio.voice_consents.create(name=name, language="en-US", recording=("a", recording))


def clone(client, consent):
    return client.audio.voices.create(name="Narrator", consent=consent.id, audio_sample=("a.wav", wav()))


async def test_a_consent_is_kept_and_clones_a_voice_for_its_own_key_only(http, tmp_path):
    upload = encoded("mp3", "libmp3lame", samples=speech_like(pitch_hz=300))
    async with (
        serving(FakeBackend(clones=True), keys=keys(), data_dir=str(tmp_path)) as url,
        sdk(url, ONE) as client,
        sdk(url, TWO) as other,
    ):
        consent = await give_consent(client, recording=upload)
        voice = await clone(client, consent)
        speech = await client.audio.speech.create(model="tts-1", voice={"id": voice.id}, input="1")
        assert speech.response.headers["X-Voice"] == "Narrator"
        (record,) = (await http.get(f"{url}/v1/audio/consents", headers=bearer(ONE))).json()["consents"]
        assert (record["statement"], consent.upload_sha256) == (consent.id, hashlib.sha256(upload).hexdigest())
        (kept,) = tmp_path.rglob(f"{consent.id}.wav")
        assert pitch_hz(*samples_in(kept.read_bytes())) == pytest.approx(300, abs=1)

        assert (await other.audio.voice_consents.list()).data == []
        with pytest.raises(openai.BadRequestError, match="no consent recording"):
            await clone(other, consent)
        async with sdk(url, (await http.post(f"{url}/v1/tokens", headers=bearer(ONE))).json()["token"]) as browser:
            with pytest.raises(openai.PermissionDeniedError):
                await browser.audio.voice_consents.retrieve(consent.id)

        assert (await client.audio.voice_consents.delete(consent.id)).deleted
        assert not list(tmp_path.rglob(f"{consent.id}*"))
        with pytest.raises(openai.BadRequestError, match="may have been deleted"):
            await clone(client, consent)


async def test_consents_are_listed_renamed_and_bounded(backend, tmp_path):
    async with serving(backend, data_dir=str(tmp_path), voices={"max_stored": 4}) as url, sdk(url) as client:
        consents = client.audio.voice_consents
        with pytest.raises(openai.BadRequestError, match="the recording is corrupt"):
            await give_consent(client, recording=b"nonsense")
        first, damaged, *_ = [await give_consent(client, name) for name in "abcd"]
        with pytest.raises(openai.APIStatusError, match="4 consent recordings are stored"):
            await give_consent(client)
        (tmp_path / "consent_recordings" / f"{damaged.id}.json").write_text("{")
        await consents.update(first.id, name="renamed")
        assert await consents.retrieve(first.id) == first.model_copy(update={"name": "renamed"})
        assert [consent.name async for consent in consents.list(limit=2)] == ["d", "c", "renamed"]
        await consents.delete(damaged.id)
        for id_ in (damaged.id, "a.b"):
            for call in (consents.retrieve, consents.delete, lambda id_: consents.update(id_, name="x")):
                with pytest.raises(openai.NotFoundError, match="no consent recording"):
                    await call(id_)


async def test_format_1_opens_whole_and_strays_are_cleared(backend, tmp_path):
    id_, stray = (f"cons_{digit * 16}_{digit * 16}" for digit in "12")
    fields = {"id": id_, "name": "声", "language": "ja", "created_at": 5, "upload_sha256": "a", "recording_sha256": "b"}
    (folder := tmp_path / "consent_recordings").mkdir()
    for name in (f"{id_}.json", f"{id_}.wav", f"{stray}.wav"):
        (folder / name).write_text(json.dumps({"version": 1, **fields}))
        os.utime(folder / name, (0, 0))
    async with serving(backend, data_dir=str(tmp_path)) as url, sdk(url) as client:
        assert (await client.audio.voice_consents.retrieve(id_)).to_dict() == fields | {"object": "audio.voice_consent"}
    assert {file.stem for file in folder.iterdir()} == {id_}
