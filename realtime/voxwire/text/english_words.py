"""The tables that English is read by."""

MONTHS = "January February March April May June July August September October November December".split()

ABBREVIATIONS = {
    "Mr": "Mister", "Mrs": "Missus", "Dr": "Doctor", "Prof": "Professor", "Mt": "Mount", "Jr": "Junior",
    "Sr": "Senior", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Dept": "Department", "Ltd": "Limited",
    "approx": "approximately", "vs": "versus", "etc": "et cetera", "e.g": "for example", "i.e": "that is",
}  # fmt: skip

# Singular and plural of the unit, and then of its hundredth.
CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "¥": ("yen", "yen", "", ""),
}
CURRENCIES |= {code: CURRENCIES[sign] for code, sign in {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£"}.items()}

SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}

# The plural is in brackets.
UNITS = {
    "%": "percent", "°C": "degree(s) Celsius", "℃": "degree(s) Celsius", "°F": "degree(s) Fahrenheit", "°": "degree(s)",
    "km/h": "kilometer(s) per hour", "kph": "kilometer(s) per hour", "mph": "mile(s) per hour",
    "m/s": "meter(s) per second", "km²": "square kilometer(s)", "m²": "square meter(s)", "m³": "cubic meter(s)",
    "km": "kilometer(s)", "m": "meter(s)", "cm": "centimeter(s)", "mm": "millimeter(s)", "nm": "nanometer(s)",
    "mi": "mile(s)", "ft": "foot", "yd": "yard(s)", "kg": "kilogram(s)", "g": "gram(s)", "mg": "milligram(s)",
    "lb": "pound(s)", "lbs": "pound(s)", "oz": "ounce(s)", "L": "liter(s)", "ml": "milliliter(s)",
    "mL": "milliliter(s)", "tsp": "teaspoon(s)", "tbsp": "tablespoon(s)", "ms": "millisecond(s)", "s": "second(s)",
    "sec": "second(s)", "min": "minute(s)", "mins": "minute(s)", "h": "hour(s)", "hr": "hour(s)", "hrs": "hour(s)",
    "KB": "kilobyte(s)", "kB": "kilobyte(s)", "MB": "megabyte(s)", "GB": "gigabyte(s)", "TB": "terabyte(s)",
    "Mbps": "megabit(s) per second", "Gbps": "gigabit(s) per second", "Hz": "hertz", "kHz": "kilohertz",
    "MHz": "megahertz", "GHz": "gigahertz", "W": "watt(s)", "kW": "kilowatt(s)", "kWh": "kilowatt hour(s)",
    "V": "volt(s)", "mAh": "milliamp hour(s)", "dB": "decibel(s)", "px": "pixel(s)", "¢": "cent(s)",
}  # fmt: skip

PER = {"mo": "month", "yr": "year", "hr": "hour", "h": "hour", "kg": "kilogram", "lb": "pound", "s": "second"}
PER |= {name: name for name in "second minute hour day night week month year person user".split()}

SIGNS = {
    "&": "and", "+": "plus", "=": "equals", "×": "times", "÷": "divided by", "@": "at", "%": "percent",
    "≈": "about", "±": "plus or minus", "≤": "at most", "≥": "at least", "≠": "is not", "→": "to", "§": "section",
    "²": "squared", "³": "cubed", "°": "degrees", "_": "",
}  # fmt: skip

ADDRESS_SIGNS = {
    ".": "dot", "/": "slash", "@": "at", "-": "dash", "_": "underscore", ":": "colon", "?": "question mark",
    "=": "equals", "&": "and", "#": "hash", "+": "plus", "%": "percent", "~": "tilde",
}  # fmt: skip

# A run of capitals is shouting, and not a row of initials, if it has one of these words or a long one.
COMMON = frozenset(
    """about after all also and any are back bad be best big but buy call can click close come danger do does done don't
    down error ever every few for free from get go good great hello help here hey how if in is just keep know last like
    look love more most much must my never new next no not note now of off on once one only open our out over read right
    run sale save see send so some soon start stop sure take than thank that the them then there they this to today too
    try up use very wait want was we what when where why will with wow yes you your""".split()
)
INITIALS = frozenset("AI API ATM CEO CIA CPU EU FAQ FBI GPU IBM ID IP OK UK UN URL USA USB".split())
