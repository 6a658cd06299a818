import hashlib
import io
import json
import shutil
from pathlib import Path

import av
import pytest

from tests.production.callers import ONE, bearer, keys, say, upload
from tests.recordings import speech_like, wav
from tests.serving import serving
from voxwire.voices import store

FORMAT_1 = Path(__file__).parents[1] / "voices/format_1"


@pytest.mark.parametrize("format_", ["wav", "flac", "mp3", "opus", "aac"])
async def test_files_are_labelled(http, url, format_):
    response = await http.post(f"{url}/v1/audio/speech", json={"input": "TONE TONE", "response_format": format_})
    with av.open(io.BytesIO(response.content)) as container:
        tags = {name.lower(): value for name, value in (container.metadata | container.streams[0].metadata).items()}
    assert (tags["comment"], response.headers["X-AI-Generated"]) == ("AI-generated speech, by voxwire", "true")


async def test_consent_outlives_the_recording(http, backend, tmp_path, monkeypatch):
    clips = [wav(speech_like(pitch_hz=hz)) for hz in (200, 300, 400)]
    async with serving(backend, keys=keys(), data_dir=str(tmp_path)) as url:
        for name, clip in zip("aab", clips, strict=True):
            await upload(http, url, ONE, name, clip, speaker_name="The narrator")
        await http.delete(f"{url}/v1/audio/voices/b", headers=bearer(ONE))
    monkeypatch.setattr(store, "_CONSENTS_PER_PAGE", 2)
    async with serving(backend, keys=keys(), data_dir=str(tmp_path)) as url:
        first = (await http.get(f"{url}/v1/audio/consents", headers=bearer(ONE))).json()
        last = (await http.get(f"{url}/v1/audio/consents?before={first['before']}", headers=bearer(ONE))).json()
    assert (len(first["consents"]), len(last["consents"]), last["before"]) == (2, 1, None)
    by_upload = {consent["upload_sha256"]: consent for consent in first["consents"] + last["consents"]}
    consents = [by_upload[hashlib.sha256(clip).hexdigest()] for clip in clips]
    assert [(c["voice"], c["deleted_at"] is None) for c in consents] == [("a", False), ("a", True), ("b", False)]
    assert {(c["key"], c["speaker_name"], c["statement"]) for c in consents} == {("one", "The narrator", "agreed")}
    (kept,) = tmp_path.rglob("*.wav")
    assert hashlib.sha256(kept.read_bytes()).hexdigest() == consents[1]["recording_sha256"]


async def test_consent_format_1_opens_whole(http, backend, tmp_path):
    (file,) = (FORMAT_1 / "consents").iterdir()
    async with serving(backend, data_dir=str(shutil.copytree(FORMAT_1, tmp_path / "data"))) as url:
        (consent,) = (await http.get(f"{url}/v1/audio/consents")).json()["consents"]
    assert consent | {"version": 1} == json.loads(file.read_bytes()) | {"id": file.stem}


@pytest.mark.parametrize("is_remote", [False, True])
async def test_servers_that_share_storage_see_each_others_changes_at_once(http, backend, tmp_path, is_remote):
    data_dir = f"memory://{tmp_path.name}" if is_remote else str(tmp_path)
    other = type(backend)(clones=True)
    async with serving(backend, data_dir=data_dir) as here, serving(other, data_dir=data_dir) as there:
        for transcript in ("First.", "Second."):
            await upload(http, here, ref_text=transcript)
            assert await say(there, "websocket", voice="mine") == "complete"
            assert other.prepared[-1]().prompt_text.strip() == transcript
        assert (await http.delete(f"{there}/v1/audio/voices/mine")).is_success
        assert await say(here, "websocket", voice="mine") == "unknown_voice"
        assert len((await http.get(f"{here}/v1/audio/consents")).json()["consents"]) >= 1
    assert any(tmp_path.iterdir()) != is_remote
