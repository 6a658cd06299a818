"""Text to token ids, as VoxCPM2 was trained on them."""

import re
from pathlib import Path

from voxwire.base.errors import SetupError

_CHINESE_WORD = re.compile(r"[\u4e00-\u9fff]{2,}")


class TextTokenizer:
    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer, normalizers, pre_tokenizers  # Not above: the model alone runs without it.

        file = folder / "tokenizer.json"
        try:
            self._tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:
            raise SetupError(f"cannot read {file}: {error}") from error
        # The reference package marks spaces in this way, whatever the file says. A file with a Prepend normaliser
        # would otherwise give a text that starts with a space two marks.
        self._tokenizer.normalizer = normalizers.Sequence([])
        self._tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        self._tokenizer.encode_special_tokens = True  # A user who writes "<s>" means those three characters.
        self._unknown: int = self._tokenizer.token_to_id("<unk>") or 0

    def encode(self, text: str) -> list[int]:
        """No BOS, and Chinese one character at a time."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        ids = []
        for token_id, token in zip(encoding.ids, encoding.tokens, strict=True):
            word = token.replace("▁", "")
            if _CHINESE_WORD.fullmatch(word) and self._tokenizer.token_to_id(word) is not None:
                ids += [self._tokenizer.token_to_id(character) or self._unknown for character in word]
            else:
                ids.append(token_id)
        return ids
