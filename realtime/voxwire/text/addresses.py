"""Addresses on the web, e-mail addresses and file names, which are read with their punctuation."""

from collections.abc import Mapping

import regex

from voxwire.text.draft import Match, Rule, rule

_ENDINGS = "com|org|net|edu|gov|info|io|ai|dev|app|co|me|tv|us|uk|de|fr|cn|jp"
_FILES = "js|ts|py|json|toml|yaml|yml|md|txt|pdf|csv|html|wav|mp3|png|jpg|zip|exe|docx?|xlsx?"
_NAME, _PATH = r"[A-Za-z0-9][\w-]*", r"[\w/.?=&#%:~+@-]*[\w/]"
_ADDRESS = (
    rf"(?a)(?<![\w.@-])(?:(?:https?://|www\.){_PATH}|[\w.+-]+@{_NAME}(?:\.{_NAME})+"
    rf"|{_NAME}(?:\.{_NAME})*\.(?:{_ENDINGS}|{_FILES})\b(?:/{_PATH})?)"
)


def address_rule(names: Mapping[str, str]) -> Rule:
    """`names` has the word for each sign."""

    def read(match: Match) -> str:
        address = regex.sub(r"^https?://|/$", "", match[0])
        address = regex.sub(r"^www(?=\.)", "w w w", address)
        return regex.sub(r"[^A-Za-z0-9 ]", lambda sign: f" {names.get(sign[0], '')} ", address)

    return rule(_ADDRESS, read)
