"""Chinese numbers and signs, in characters."""

import regex

from voxwire.text.addresses import address_rule
from voxwire.text.draft import Match, rule
from voxwire.text.numerals import MAX_DIGITS, spelled

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_CODE_DIGITS = 8
_MEASURES = "个個位名只条條件本张張次天周岁歲种種台辆輛家份杯瓶块塊元倍斤米人点點千万萬亿億百"
_CURRENCIES = {"¥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
_UNITS = {
    "km/h": "公里每小时", "°C": "摄氏度", "℃": "摄氏度", "°F": "华氏度", "°": "度", "m²": "平方米", "㎡": "平方米",
    "km": "公里", "cm": "厘米", "mm": "毫米", "kg": "千克", "mg": "毫克", "ml": "毫升", "mL": "毫升", "ms": "毫秒",
    "min": "分钟", "kW": "千瓦", "Hz": "赫兹", "m": "米", "g": "克", "L": "升", "h": "小时", "s": "秒", "W": "瓦",
}  # fmt: skip
_SIGNS = {
    "+": "加",
    "=": "等于",
    "×": "乘",
    "*": "乘",
    "÷": "除以",
    "≈": "约等于",
    "±": "正负",
    "&": "和",
    "<": "小于",
    ">": "大于",
}
_ADDRESS_SIGNS = {".": "点", "/": "斜杠", "@": "at", "-": "杠", "_": "下划线", ":": "冒号", "?": "问号", "=": "等于"}
_UNIT = rf"(?:{'|'.join(map(regex.escape, _UNITS))})(?![A-Za-z])"


def _digits(text: str, one: str = "一") -> str:
    return "".join(spelled(int(character), "zh") for character in text if character.isdecimal()).replace("一", one)


def _number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").partition(".")
    is_code = len(whole) > MAX_DIGITS or (whole[1:] and whole.startswith("0"))
    said = _digits(whole) if is_code else regex.sub("^二(?=[千万亿])", "两", spelled(int(whole), "zh"))
    return f"{said}点{_digits(fraction)}" if fraction else said


def _phone(match: Match) -> str:
    return "加" * match[0].startswith("+") + "，".join(
        _digits(group, "幺") for group in regex.findall(r"\d+", match[0])
    )


def _time(match: Match) -> str:
    hour, minute, second = (int(part or 0) for part in match.groups())
    said = "两点" if hour == 2 else f"{spelled(hour, 'zh')}点"
    if minute or second:
        said += f"{'零' * (0 < minute < 10)}{spelled(minute, 'zh')}分"
    return f"{said}{spelled(second, 'zh')}秒" if second else said


RULES = [
    address_rule(_ADDRESS_SIGNS),
    rule(r"(?<!\d)(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?![\d.])", lambda m: f"{_digits(m[1])}年{int(m[2])}月{int(m[3])}日"),
    rule(r"(?<![\d.])(?:1\d|20)\d\d(?=(?:[-–~至到]\d{4})? ?年)", lambda match: _digits(match[0])),
    rule(r"(?<!\d)0(?=\d[月日号])", ""),
    rule(r"(?<=\d:\d\d)[-–~～](?=\d)", "到"),
    rule(r"(?<![\d:])(2[0-4]|[01]?\d):([0-5]\d)(?::([0-5]\d))?(?!\d)", _time),
    rule(r"(?<=\d):(?=\d)", "比"),
    rule(r"(?<![\d.])(?:(?:\+86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}|0\d{2,3}-\d{7,8}|[48]00-\d{3}-\d{4})(?!\d)", _phone),
    rule(r"(?<=(?:拨打|电话|热线|验证码|尾号|编号|房间号)[是为：: ]{0,2})\d{3,}", _phone),
    rule(r"(?<![\d.])\d+(?:\.\d+){2,}", lambda match: "点".join(map(_number, match[0].split(".")))),
    rule(rf"(?<=\d(?:%|{_UNIT})?|[零一二三四五六七八九]年?)[-–~～](?=-?[\d¥$零一二])(?![\d.]+ ?=)", "到"),
    rule(r"(?<![\dA-Za-z])[-−](?=[\d.]+ ?(?:°C|℃|度))", "零下"),
    rule(r"(?<![\dA-Za-z] ?)[-−](?=\d)", "负"),
    rule(r"(?<=\d ?)[-−](?= ?\d)", "减"),
    rule(rf"([¥$€£]) ?({_NUMBER})([万亿]*)(?:美?元)?", lambda match: match[2] + match[3] + _CURRENCIES[match[1]]),
    rule(
        rf"(?:({_NUMBER})到)?({_NUMBER}) ?%",
        lambda match: f"百分之{match[1] + '到' if match[1] else ''}{_number(match[2])}",
    ),
    rule(r"(?<![\d/])(\d{1,4})/(\d{1,4})(?![\d/])", lambda match: f"{_number(match[2])}分之{_number(match[1])}"),
    rule(rf"(?<=\d) ?({_UNIT})", lambda match: _UNITS[match[1]]),
    rule(rf"(?<![\d.第])2(?= ?(?:[{_MEASURES}]|小时|分钟|公里|年(?!级)))", "两"),
    rule(f"[{regex.escape(''.join(_SIGNS))}]", lambda match: _SIGNS[match[0]]),
    rule(rf"(?<![\d.,])\d{{{_CODE_DIGITS},}}(?<!000)(?![\d.{_MEASURES}])", lambda match: _digits(match[0])),
    rule(_NUMBER, lambda match: _number(match[0])),
]
