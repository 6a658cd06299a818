import pytest

from tests.hearing import WHISPER, word_error_rate
from tests.serving import serving
from voxwire.recognition.whisper import Whisper

pytestmark = pytest.mark.computing


async def test_a_transcript_is_offered_and_a_wrong_one_questioned(piper_url, backend, http, tmp_path, monkeypatch):
    transcribe, heard = Whisper.transcribe, {}

    def transcribe_once(whisper, samples, *arguments, **options):
        if (key := (samples.tobytes(), repr((arguments, options)))) not in heard:
            heard[key] = transcribe(whisper, samples, *arguments, **options)
        return heard[key]

    monkeypatch.setattr(Whisper, "transcribe", transcribe_once)
    text = "We have 25 apples in the kitchen this morning."
    sample = (await http.post(f"{piper_url}/v1/audio/speech", json={"input": text, "seed": 1})).content
    async with serving(backend, data_dir=str(tmp_path), voices={"whisper": WHISPER}) as url:

        async def add(**fields):
            form = {"name": "mine", "consent": "yes", **fields}
            return (await http.post(f"{url}/v1/audio/voices", data=form, files={"audio_sample": sample})).json()

        bare, right, wrong = (
            await add(),
            await add(ref_text=text.replace("25", "twenty-five")),
            await add(ref_text="Good night, all."),
        )
    assert word_error_rate([text], [bare["suggested_ref_text"]]) < 0.25
    assert "ref_text" not in bare["voice"]
    assert ["does not match" in " ".join(added["warnings"]) for added in (bare, right, wrong)] == [False, False, True]
    assert ("suggested_ref_text" in right, wrong["suggested_ref_text"]) == (False, bare["suggested_ref_text"])
