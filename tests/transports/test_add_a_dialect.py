import asyncio
import re
import sys
from pathlib import Path
from types import ModuleType

import websockets

from tests import ROOT
from tests.serving import serving
from voxwire.server import app

MANUAL = ROOT / "docs/how-to/add-a-dialect.md"


def module_of(name, source):
    module = ModuleType(name)
    exec(source, vars(module))
    return module


async def test_a_dialect_added_as_the_manual_says_speaks(backend, monkeypatch, tmp_path, capsys):
    source, import_line, route, program = re.findall(r"(?s)```\w+\n(.*?)```", MANUAL.read_text("utf-8"))
    monkeypatch.setitem(sys.modules, "voxwire.dialects.lines", module_of("lines", source))
    edited = import_line + Path(app.__file__).read_text("utf-8").replace("self.routes = [", "self.routes = [" + route)
    monkeypatch.setattr("tests.serving.Application", module_of("app", edited).Application)
    monkeypatch.chdir(tmp_path)
    async with serving(backend) as url:
        url = url.replace("http", "ws")
        await asyncio.to_thread(module_of, "program", program.replace("ws://127.0.0.1:8091", url))
        async with websockets.connect(f"{url}/v1/lines") as socket:
            for frame in (b"binary", "On and on. " * 100, ""):
                await socket.send(frame)
            replies = []
            while len(replies) < 3:
                replies += [reply] if isinstance(reply := await socket.recv(), str) else []
    assert capsys.readouterr().out == "done: complete\n"
    assert (tmp_path / "lines.pcm").stat().st_size == 2 * 16 * 320  # Two words of the double last 320 ms.
    assert replies[:2] == ["error: text: should be a valid string, got b'binary'", "done: cancelled"]
    assert replies[2].startswith("heard:")
