"""The revision of each hub repository that voxwire was built against."""

from pathlib import Path

_PINNED = {
    "openbmb/VoxCPM2": "32279effe8c19989596f05d353d1447f51d9e915",
    "rhasspy/piper-voices": "787e2bde51f316fdd6727dbe37b765f37c766413",
    "facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}


def revision_of(name: str) -> tuple[str, str | None]:
    """`name` without its `@REVISION`, and that revision, or else the pinned one."""
    if Path(name).expanduser().exists():
        return name, None
    repository, _, revision = name.partition("@")
    return repository, revision or _PINNED.get(repository)
