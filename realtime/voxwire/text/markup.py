"""What is seen and not said, in any language: invisible characters, Markdown, HTML and emoji."""

import html
import re
import unicodedata

from voxwire.text.draft import rule

_LINE_START = r"(?<=(?:^|\n)[ \t]*)"
_INLINE_TAGS = "a|b|i|u|s|em|strong|code|span|sub|sup|mark|speak|break"
_BLOCK_TAGS = "br|hr|p|div|pre|ul|ol|li|h[1-6]|table|tr|td|th|blockquote"
_ATTRIBUTES = r"(?:\s+[\w:-]+=(?:\"[^\"]*\"|'[^']*'))*\s*/?"

# Most sentences are of this form, in which neither ENCODING nor MARKUP can find anything.
PLAIN = re.compile(r"[A-Za-z0-9\"(][A-Za-z0-9 ,.;:!?'\"()$%/+-]*")

# These run even with normalising off: C libraries stop at control characters, and tokenizers expect composed accents.
ENCODING = [
    rule(r"\x1b\[[\d;]*m", ""),  # a terminal's colours, in text that is piped in
    rule(r"(?![\n\t])[\p{Cc}\p{Cs}]", " "),
    rule(r"\P{M}\p{M}+|[\u1100-\u11ff]+", lambda match: unicodedata.normalize("NFC", match[0])),
]

MARKUP = [
    rule(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\u2500-\u25ff\ufffd•]+", " "),
    # Persian and the scripts of India spell with joiners.
    rule(r"(?!(?<=[^\P{L}\p{Latin}]|\p{M})[\u200c\u200d])[\p{Cf}\p{Co}\ufe00-\ufe0f\u20e3]", ""),
    rule(
        r"[０-９Ａ-Ｚａ-ｚ％＄￥＋\ufb00-\ufb06\U0001d400-\U0001d7ff]|(?<=\d)[．：](?=\d)",
        lambda m: unicodedata.normalize("NFKC", m[0]),
    ),
    rule(r"(?<=\p{Latin})[’ʼ](?=\p{Latin})", "'"),
    rule(rf"{_LINE_START}(?:```|~~~)[\w+#-]*[ \t]*(?=\n|$)", ""),
    rule(
        rf"{_LINE_START}(?:(?:>[ \t]*)+(?=[^\d\s]|\s*$)|#{{1,6}} +|\[[ xX]\] +|[-*_=|:][-*_=|: \t]{{2,}}(?=\n|$))", ""
    ),
    rule(rf"{_LINE_START}\||\|(?=[ \t]*(?:\n|$))", ""),
    rule(r"[ \t]*\|+[ \t]*", ", "),
    rule(r"\]\((?:[^()\s]|\([^()\s]*\))*(?: \"[^\"]*\")?\)|\[\^\w+\]|!(?=\[)", ""),
    rule(rf"(?i)</?(?:{_INLINE_TAGS}){_ATTRIBUTES}>|<(?=https?://)|(?<=<https?://[^\s<>]+)>", ""),
    rule(rf"(?i)</?(?:{_BLOCK_TAGS}){_ATTRIBUTES}>", " "),
    rule(r"&(?:amp|lt|gt|quot|apos|nbsp|#39);", lambda match: html.unescape(match[0])),
    rule(r"(?<=\w)\[|\](?=\w)|(?<=\p{Latin})\*(?=\p{Latin})", " "),
    # A star between numbers multiplies, and an underscore inside a word joins.
    rule(r"(?!(?<=\d ?)\* ?\d)\*+|`+|~~|(?<![\p{L}\d_])_+|_+(?![\p{L}\d_])|[\[\]]|\\(?=\p{P})", ""),
]

SPACING = [rule(r"\s{2,}|[^\S ]", " "), rule(r"^ | $", "")]
TIDYING = [*SPACING, rule(r" (?=[,.](?: |$))|(?<=[!?])[!?]+", "")]
