"""English numbers, signs, abbreviations and capitals, in words."""

from collections.abc import Callable, Iterable

import regex

from voxwire.text import english_words as words
from voxwire.text.addresses import address_rule
from voxwire.text.draft import Match, Rule, rule
from voxwire.text.numerals import MAX_DIGITS, spelled

_LONG_CAPITALS = 6
_CODE_DIGITS = 7  # with no commas, this many are an order number rather than an amount


def _either(options: Iterable[str]) -> str:
    return "|".join(map(regex.escape, sorted(options, key=len, reverse=True)))


_START = r"(?<![\d.,]?\d|\d[.,])"  # of a number, and not inside one
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\w)\.\d+"
_END = r"(?!\w|[.,]\d)"
_MONTH = rf"(?:{_either(words.MONTHS)})"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_CURRENCY = rf"(?:{_either(words.CURRENCIES)})"
_UNIT = rf"(?:{_either(words.UNITS)})(?![\w'])"
_SCALE = r"(?i:(?:bn|[kmbt])\b| (?:thousand|[mb]illion|trillion)\b)"
_MERIDIEM = r"(?i:[ap]\.m\b\.?|[ap]m\b)"
_YEAR = r"(?:1[1-9]|20)\d\d"
_NOT_COUNTING = r"(?! (?!was\b|has\b)\p{Ll}+[^su']s\b| percent)"  # as in "2025 cars"
_SENTENCE_END = r"(?=\s*$)"


def _digits(text: str) -> str:
    return " ".join(spelled(int(character), "en") for character in text if character.isdecimal())


def _number(text: str) -> str:
    whole, _, fraction = text.partition(".")
    plain = whole.replace(",", "")
    if len(plain) > MAX_DIGITS or (plain[1:] and plain.startswith("0")):
        said = _digits(plain)
    else:
        said = spelled(int(plain), "en") if plain else ""
    return f"{said} point {_digits(fraction)}".lstrip() if fraction else said


def _bare_number(text: str) -> str:
    is_code = text.isdecimal() and len(text) >= _CODE_DIGITS and not text.endswith("000")
    return _digits(text) if is_code else _number(text)


def _ordinal(text: str) -> str:
    return spelled(int(text.replace(",", "")), "en", "ordinal")


def _year(text: str) -> str:
    return spelled(int(text), "en", "numbering-year")


def _date(year: str, month: str, day: str) -> str:
    if int(month) > len(words.MONTHS):
        month, day = day, month
    name = words.MONTHS[int(month) - 1] if int(month) <= len(words.MONTHS) else _number(month)
    return f"{name} {_ordinal(day)}, {_year(year) if year[2:] else _number(year)}"


def _time(match: Match) -> str:
    hour, minute, second, meridiem = match.groups()
    said = spelled(int(hour), "en")
    if int(minute or 0):
        said += f" {'oh ' * (int(minute) < 10)}{spelled(int(minute), 'en')}"
    elif not meridiem:
        said += " o'clock" if 0 < int(hour) <= 12 else " hundred"
    if int(second or 0):
        said += f" and {spelled(int(second), 'en')} second{'s' * (int(second) > 1)}"
    return f"{said} {meridiem[0].upper()}.M." if meridiem else said


def _money(sign: str, amount: str, scale: str | None = None, upper: str | None = None) -> str:
    one, many, one_small, many_small = words.CURRENCIES[sign]
    whole, _, fraction = amount.partition(".")
    if scale or upper or len(fraction) > 2 or (fraction and not one_small):
        scale = (scale or "").strip().lower()
        return " ".join(
            filter(None, [_number(amount), upper and f"to {_number(upper)}", words.SCALES.get(scale, scale), many])
        )
    cents = int(fraction.ljust(2, "0"))
    parts = [f"{_number(whole)} {one if whole == '1' else many}"] if whole.strip("0") or not cents else []
    return " and ".join(parts + [f"{_number(str(cents))} {one_small if cents == 1 else many_small}"] * bool(cents))


def _unit(match: Match) -> str:
    name, is_one = words.UNITS[match[2]], match[1] == "1"
    return name.replace("(s)", "") if is_one else name.replace("(s)", "s").replace("foot", "feet")


def _fraction(top: int, bottom: int) -> str:
    name = {2: "half", 4: "quarter"}.get(bottom) or _ordinal(str(bottom))
    return f"{_number(str(top))} {name if top == 1 else name.replace('half', 'halve') + 's'}"


def _slashed(match: Match) -> str:
    top, bottom = int(match[2]), int(match[3])
    if 0 < top < bottom <= 10 or (top == 1 and bottom in (16, 32, 100)):
        return f"{_number(match[1]) + ' and ' if match[1] else ''}{_fraction(top, bottom)}"
    return match[0].replace(
        "/",
        " "
        if match[0] in ("24/7", "50/50", "9/11")
        else " out of "
        if top <= bottom and bottom in (5, 10, 100)
        else " slash ",
    )


def _phone(match: Match) -> str:
    groups = ", ".join(map(_digits, regex.findall(r"\d+", match[0])))
    return f"plus {groups}" if match[0].startswith("+") else groups


def _roman(match: Match) -> str:
    values = [{"I": 1, "V": 5, "X": 10}[letter] for letter in match[0]]
    return str(sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)))


def _shouted(match: Match) -> str:
    def is_word(text: str) -> bool:
        return (
            text not in words.INITIALS
            and text != "I"
            and (text.lower() in words.COMMON or bool(regex.search("[AEIOUY]", text)))
        )

    found = regex.findall(r"[A-Z']+", match[0])
    if not any(word.lower() in words.COMMON or (len(word) >= _LONG_CAPITALS and is_word(word)) for word in found):
        return match[0]
    # In place, since the letters stay where they were.
    return regex.sub(r"[A-Z']+", lambda word: word[0].lower() if is_word(word[0]) else word[0], match[0])


def _spaced(pattern: str, read: Callable[[Match], str]) -> Rule:
    """Its words are kept apart from letters and digits that it touched."""

    def spaced(match: Match) -> str:
        before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
        return " " * before.isalnum() + read(match) + " " * after.isalnum()

    return rule(pattern, spaced)


_SHORT_MONTHS = {month[:3]: month for month in words.MONTHS} | {"Sept": "September"}
_VULGAR = {"½": (1, 2), "⅓": (1, 3), "⅔": (2, 3), "¼": (1, 4), "¾": (3, 4), "⅛": (1, 8)}

RULES = [
    address_rule(words.ADDRESS_SIGNS),
    rule(r"(?<!\w)[A-Z][A-Z']*(?:,? +[A-Z][A-Z']*)*(?!\w|\.[A-Z])", _shouted),
    rule(r"(?<=\b\p{Lu}\w+ )(St|Dr)\.(?! \p{Lu})", lambda m: "Street" if m[1] == "St" else "Drive"),
    rule(r"\bSt\.(?= \p{Lu})", "Saint"),
    rule(
        rf"\b({_either(words.ABBREVIATIONS)})\.({_SENTENCE_END})?",
        lambda m: words.ABBREVIATIONS[m[1]] + "." * (m[2] is not None),
    ),
    rule(r"\bvs\b", "versus"),
    rule(r"\bNo\.(?= ?\d)|(?<!\w)#(?=\d)", "number "),
    rule(r"(?<=\b(?i:chapter|part|act|volume|phase|war) )(?:[IVX]{2,5}|[VX]|(?<=War )I)\b", _roman),
    rule(
        rf"\b({_either(_SHORT_MONTHS)})\b\.?(?= \d)",
        lambda match: match[0] if match[0] == "May." else _SHORT_MONTHS[match[1]],
    ),
    # Dates and times.
    rule(rf"\b(\d{{4}})[-/](0?[1-9]|1[0-2])[-/]({_DAY}){_END}", lambda match: _date(*match.groups())),
    rule(rf"\b({_DAY})/({_DAY})/(\d{{4}}|\d\d){_END}", lambda match: _date(match[3], match[1], match[2])),
    rule(rf"(?<=\b{_MONTH} (?:{_DAY}(?:st|nd|rd|th)?,? )?){_YEAR}{_END}", lambda match: _year(match[0])),
    rule(
        rf"(?<=\b{_MONTH} (?:{_DAY}[-–])?){_DAY}{_END}(?![:%])([-–](?={_DAY}{_END}))?",
        lambda m: _ordinal(m[0].rstrip("-–")) + " to " * bool(m[1]),
    ),
    rule(
        rf"(?<=\b([Tt]he )?)(?<![\d.,:]){_DAY}(?= {_MONTH}\b)", lambda m: f"{'' if m[1] else 'the '}{_ordinal(m[0])} of"
    ),
    rule(rf"(?<=\d:\d\d|\d ?{_MERIDIEM}) ?[-–] ?(?=\d)|(?<=\d)[-–](?=\d\d?(?::\d\d)? ?{_MERIDIEM})", " to "),
    rule(rf"{_START}\b(1[0-2]|0?[1-9])(?:[:.]([0-5]\d)(?::([0-5]\d))?)? ?({_MERIDIEM})\.?", _time),
    rule(rf"{_START}\b(2[0-4]|[01]?\d):([0-5]\d)(?::([0-5]\d))?(){_END}", _time),
    rule(r"(?<=\d\.\d+\.\d+):(?=\d)", " port "),
    rule(r"(?<=\d):(?=\d)", " to "),
    # Numbers that are names. Two round numbers are a range.
    rule(r"(?<!\w)\+\d{1,3}(?:[ .-]?\(?\d{1,4}\)?){2,5}(?<=(?:\d\D*){8,})(?<=\d)(?!\d)", _phone),
    rule(
        r"(?<![\w.,$-])(?:(?:1-)?(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}"
        rf"|(?!\d\d0-[1-9]\d00)\d{{3}}-\d{{4}}){_END}",
        _phone,
    ),
    rule(rf"(?<![\w-])\d{{2,6}}(?:-\d{{2,6}}){{2,}}{_END}|\b\d{{4}}(?: \d{{4}}){{3}}\b", _phone),
    rule(r"(?<=\b(?i:call|dial|code|pin|zip|extension|ext\.)(?: is|:)? )\d{3,}\b(?![.,]\d)", _phone),
    _spaced(r"\b0\d{2,4}(?: \d{3,4}){2}\b|(?<=\b[A-Z]{1,4})\d{4,}\b", _phone),
    rule(r"\bv(?=\d+\.\d)", "version "),
    _spaced(r"(?<![\d.])\d+(?:\.\d+){2,}", lambda match: " dot ".join(map(_number, match[0].split(".")))),
    # Amounts.
    rule(rf"(?<![^\s(=])[-−](?={_CURRENCY}?\.?\d)", "minus "),
    rule(
        rf"(?<=\d(?:{_SCALE}| ?{_UNIT})?)(?<!\d ?(?:km|m)(?=/[hs]\b))/({_either(words.PER)})\b",
        lambda m: f" per {words.PER[m[1]]}",
    ),
    _spaced(
        rf"(?<![A-Z])({_CURRENCY}) ?({_NUMBER})(?:[-–]{_CURRENCY}?({_NUMBER}))?({_SCALE})?",
        lambda match: _money(match[1], match[2], match[4], match[3]),
    ),
    _spaced(rf"{_START}({_NUMBER}) ?({_CURRENCY})(?!\w)", lambda match: _money(match[2], match[1])),
    rule(
        rf"\b({_YEAR})[-–]({_YEAR}|\d\d){_END}",
        lambda m: f"{_year(m[1])} to {_year(m[2]) if m[2][2:] else _number(m[2])}",
    ),
    rule(rf"(?<=\d(?:{_UNIT})?)(?<![A-Za-z]-?[\d.]+)(?:[-–~]| – )(?=\d)", " to "),
    rule(rf"(?:\b(\d+) )?{_START}(?<!/)(\d{{1,3}})/(\d{{1,3}}){_END}(?!/)", _slashed),
    rule(rf"(?<=(\d ?)?)[{''.join(_VULGAR)}]", lambda match: " and " * bool(match[1]) + _fraction(*_VULGAR[match[0]])),
    _spaced(rf"{_START}(\d{{1,3}}(?:,\d{{3}}){{1,4}}|\d{{1,9}})(?i:st|nd|rd|th)\b", lambda match: _ordinal(match[1])),
    rule(
        r"\b((?:1[1-9]|20)\d0)'?s\b|(?<=\b(?:the|my|your|his|her|their|early|late|mid)[ -])'?([2-9]0)s\b",
        lambda m: (_year(m[1] or m[2]) + "s").replace("ys", "ies"),
    ),
    rule(r"(?<=\b\d)'(\d\d?)\"", lambda match: f" foot {match[1]}"),
    rule(r"(?<=\d) ?[x*] ?(?=\d)|(?<=\b[\d.]+)x\b", " times "),
    _spaced(r"(?<=(?<![\w.])[\d.]+)(?:[kM]|bn|(?<=\d\d)K)\b", lambda match: words.SCALES[match[0].lower()]),
    _spaced(rf"(?<=(?<![\w.,])([\d.,]*\d) ?)((?:{_either(words.UNITS)}))(?![\w'])", _unit),
    rule(
        rf"(?<=\b(?i:in|since|until|year|before|after|circa) ){_YEAR}{_END}"
        rf"|(?<![\w.,-])(?:19|20)\d\d{_END}{_NOT_COUNTING}",
        lambda m: _year(m[0]),
    ),
    # Signs.
    rule(r"(?<=\d) - (?=\d[\d.]* ?=)|−", " minus "),
    rule(r"(?<!\w)~ ?(?=\w)", "about "),
    rule(
        r"(?<=\s|\d)([<>])(=?)(?=\s|\d)",
        lambda m: f" {'less' if m[1] == '<' else 'greater'} than{' or equal to' * bool(m[2])} ",
    ),
    rule(r"(?<=\w)\^(?=\d)", " to the power of "),
    rule(r"(?<=\d),(?=\d)(?!\d{3}(?!\d))", ", "),
    rule(r"(?<=\b[CF])#", " sharp"),
    rule(r"[-=]>", " to "),
    rule(r"={2,3}", "="),
    rule(f"[{''.join(words.SIGNS)}]", lambda match: f" {words.SIGNS[match[0]]} "),
    rule(r"(?<=\p{L})-(?=\d)|(?<=\d)-(?=\p{L})|[#<>]", " "),
    _spaced(_NUMBER, lambda match: _bare_number(match[0])),
]
