import asyncio
import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.doubles import FakeBackend
from tests.recordings import pitch_hz, speech_like, wav
from voxwire.base.errors import RequestError
from voxwire.config import VoicesConfig
from voxwire.voices.files import open_files
from voxwire.voices.library import Library, Upload

pytestmark = pytest.mark.computing

KEY = "default"


def library(folder):
    voices = Library(open_files(str(folder), {}), [KEY], VoicesConfig(), FakeBackend(clones=True).capabilities)
    voices.check_store()
    return voices


def upload(hz, transcript=None):
    return Upload(wav(speech_like(1, 8000, hz), 8000), "audio/wav", f"consent {hz}", transcript, False)


def heard(folder):
    """The pitch of the one voice, and the consent that goes with it."""
    voices = library(folder)
    records, damaged = asyncio.run(voices.records(KEY))
    assert not damaged
    if not records:
        return None
    recording, statement = asyncio.run(voices.get(KEY, "a")).reference, records[0].sample.consent.statement
    assert statement in [consent.statement for consent in asyncio.run(voices.consents(KEY, None))[0]]
    return round(pitch_hz(recording.samples, recording.sample_rate)), statement


def change_until_killed(folder, action, lives):
    """Dies at the n-th call into the operating system."""
    voices, calls = library(folder), itertools.count()

    def die_in_time(event, _):
        if event in ("open", "os.rename", "os.remove", "os.mkdir") and str(folder) in str(_) and next(calls) == lives:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_in_time)
    asyncio.run(voices.add(KEY, "a", None, upload(300)) if action == "replace" else voices.delete(KEY, "a"))


@pytest.mark.parametrize(("action", "after"), [("replace", (300, "consent 300")), ("delete", None)])
def test_a_kill_at_any_moment_leaves_the_old_voice_or_the_new(tmp_path, action, after):
    asyncio.run(library(tmp_path / "before").add(KEY, "a", None, upload(200)))
    outcomes, context = [], multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])  # Imported once, not for each kill.
    for lives in itertools.count():
        folder = shutil.copytree(tmp_path / "before", tmp_path / str(lives))
        process = context.Process(target=change_until_killed, args=(folder, action, lives))
        process.start()
        process.join()
        outcomes.append(heard(folder))
        if process.exitcode != -signal.SIGKILL:
            break
    assert process.exitcode == 0
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == [(200, "consent 200"), after]
    assert len(list((folder / "voices").iterdir())) == (2 if after else 0)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("change", ["new voice", "replacement", "consent recording"])
async def test_an_upload_that_fails_at_any_write_leaves_nothing(tmp_path, monkeypatch, change):
    voices = library(tmp_path)
    await voices.add(KEY, "a", None, upload(200))
    before = contents(tmp_path)
    for failures in itertools.count():
        syncs = itertools.count()

        def sync(_, syncs=syncs, failing=failures):
            if next(syncs) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", sync)
        if change == "consent recording":
            adding = voices.consent_recordings.add(KEY, "b", "en", upload(300).content)
        else:
            adding = voices.add(KEY, "a" if change == "replacement" else "b", None, upload(300))
        (outcome,) = await asyncio.gather(adding, return_exceptions=True)
        if not isinstance(outcome, Exception):
            break
        assert ("No space left" in outcome.message, contents(tmp_path)) == (True, before)
    assert failures >= 4


async def test_a_failed_upload_leaves_nothing_on_shared_storage(tmp_path, monkeypatch):
    write = MemoryFileSystem.pipe_file

    def write_part(system, path, content):
        write(system, path, content[:1000])
        if len(content) > 1000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(MemoryFileSystem, "pipe_file", write_part)
    with pytest.raises(RequestError, match="No space left"):
        await library(f"memory://{tmp_path.name}").add(KEY, "a", None, upload(200))
    assert MemoryFileSystem().find(tmp_path.name) == []


async def test_format_version_1_opens_whole():
    voices = library(Path(__file__).with_name("format_1"))
    (described, recorded), _ = await voices.records(KEY)
    assert (described.name, (await voices.get(KEY, "CALM")).description) == ("Calm", "a calm, low voice")
    assert (recorded.name, recorded.sample.consent.statement) == ("声音", "consent 200")
    voice = await voices.get(KEY, "声音")
    assert (voice.prompt_text, round(pitch_hz(voice.prompt.samples, 8000))) == ("Hello. ", 200)


async def test_damage_costs_one_voice_and_strays_are_cleared(tmp_path, caplog):
    folder, files = tmp_path / "voices", {}
    for name in ("good", "record", "recording", "future"):
        await library(tmp_path).add(KEY, name, None, upload(200))
        files[name] = sorted(set(folder.iterdir()).difference(*files.values()), key=lambda file: file.suffix)
    files["record"][0].write_text("{")
    files["recording"][1].write_bytes(b"RIFF")
    files["future"][0].write_text('{"version": 2}')
    (folder / "notes.txt").write_text("a user's own")
    kept = set(folder.iterdir())
    for stray in ("0" * 32 + ".partial", f"{'0' * 32}.{'0' * 16}.wav"):
        (folder / stray).touch()
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    voices = library(tmp_path)
    records, damaged = await voices.records(KEY)
    assert ([record.name for record in records], set(folder.iterdir())) == (["good", "recording"], kept)
    assert set(damaged) == {f"voices/{files[name][0].name}" for name in ("record", "future")}
    assert "needs a newer voxwire" in caplog.text
    assert (await voices.get(KEY, "good")).reference
    for name in ("record", "recording"):
        with pytest.raises(RequestError, match=f"the {name} of '{name}' is damaged"):
            await voices.find(KEY, name)
        await voices.delete(KEY, name)
        assert not any(file.exists() for file in files[name])
