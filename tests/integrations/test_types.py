"""A user's type checker knows every option of the public API."""

import subprocess
import sys
from typing import Unpack, get_origin, get_type_hints

from tests import ROOT
from voxwire import SpeechOptions, Synthesizer, client, load
from voxwire.config import Config
from voxwire.integrations.livekit import TTS
from voxwire.library.request import SpeechCallOptions
from voxwire.session.commands import Speak, UtteranceOptions

PROGRAM = """
from client import Client

async def main(client: Client) -> None:
    await client.speak("a", more=True, sample_rate=16000, voice=None, speed=1)
    await client.speak("a", sampel_rate=16000)
    await client.speak("a", sample_rate="fast")
"""


def test_mypy_finds_a_misspelt_option_and_a_wrong_type(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "client.py").write_bytes((ROOT / "realtime/voxwire/client.py").read_bytes())
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", "program.py", "client.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    misspelt, wrong = (line for line in report if line.startswith("program.py") and "error" in line)
    assert 'Unexpected keyword argument "sampel_rate"' in misspelt
    assert '"sample_rate" to "speak" of "Client" has incompatible type "str"' in wrong


def keywords(function, name="options"):
    hint = get_type_hints(function)[name]
    assert get_origin(hint) is Unpack
    return set(hint.__args__[0].__annotations__)


def test_the_typed_options_are_the_real_ones():
    protocol = set(UtteranceOptions.model_fields)
    spoken = protocol | {"face", "format", "bit_rate"}
    assert keywords(client.Client.speak) == spoken == set(Speak.model_fields) - {"text", "id", "more"}
    assert keywords(TTS.__init__) == keywords(TTS.update_options) == protocol - {"sample_rate", "marks"}
    assert set(SpeechOptions.__annotations__) == set(SpeechCallOptions.model_fields) - {"live", "marks"}
    assert keywords(Synthesizer.generate) == set(SpeechOptions.__annotations__)
    assert keywords(load, "settings") == set(Config.model_fields) - {"model"}
