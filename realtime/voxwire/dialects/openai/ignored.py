"""Names the fields of a speech request that had no effect, so that none is dropped silently."""

from collections.abc import Collection
from urllib.parse import quote

from voxwire.dialects.openai.requests import SpeechSettings

# The names are the caller's own text, and go into a header.
_MAX_NAMES, _MAX_NAME_CHARS = 32, 64


def ignored_fields(asked: SpeechSettings, unsupported: Collection[str], has_tokens: bool) -> list[str]:
    """Percent-encoded. `unsupported` holds the options that were given, and that the model lacks."""
    clones = bool(asked.ref_audio or asked.references or asked.prompt_audio)
    without_effect = {
        "task_type": asked.task_type,
        "max_new_tokens": asked.max_new_tokens and not has_tokens,
        "voice": clones and asked.voice != "default",
        "denoise": asked.denoise and not clones,
        "ref_text": asked.ref_text and any(reference.text for reference in asked.references),
    }
    names = [*sorted(unsupported), *(name for name, is_ignored in without_effect.items() if is_ignored)]
    names += asked.model_extra or ()
    names += (f"extra_params.{name}" for name in asked.extra_params.model_extra or ())
    names += (f"references.{name}" for reference in asked.references for name in reference.model_extra or ())
    encoded = [quote(name[:_MAX_NAME_CHARS], errors="replace")[:_MAX_NAME_CHARS] for name in names[:_MAX_NAMES]]
    return encoded + ["..."] * (len(names) > _MAX_NAMES)
