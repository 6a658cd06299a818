import asyncio
import sys

import pytest

from tests.doubles import FakeBackend
from tests.production.callers import ONE
from tests.serving import serving

pytestmark = pytest.mark.computing(is_long=True)


async def test_schemathesis_finds_no_crash(tmp_path):
    """The model cannot clone, so no generated `ref_audio` is ever fetched."""
    async with serving(FakeBackend(fixed_s=0, unit_s=0), api_key=ONE, data_dir=str(tmp_path / "data"), text={}) as url:
        checks = "not_a_server_error,content_type_conformance,status_code_conformance"
        command = ["run", f"{url}/openapi.json", "--header", f"Authorization: Bearer {ONE}", "--checks", checks]
        command += [
            "--max-examples",
            "15",
            "--seed",
            "0",
            "--phases",
            "coverage,fuzzing",
            "--exclude-path-regex",
            "^/24k|^/elevenlabs/v1/text-to-speech/[^/]+(/stream.*)?$",
        ]
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-c",
            "import schemathesis; schemathesis.serializer.alias('application/trickle-ice-sdpfrag', 'text/plain');"
            "from schemathesis.cli import schemathesis as run; run()",
            *command,
            cwd=tmp_path,
            stdout=-1,
        )
        report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
