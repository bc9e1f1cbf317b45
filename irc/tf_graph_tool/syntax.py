"""The text of `--transforms`: `name name(key=value, key="1,2") ...`."""

from __future__ import annotations

import re

import attrs

from irc.ir import OptionError

# Scripts continue lines with a backslash even inside quotes, where the shell leaves it in.
_GAP = r"(?:[\s,]|\\(?=\s|$))*+"
_SPACE = re.compile(_GAP)
_NAME = re.compile(r"(\w+)(\s*\()?")
_CLOSE = re.compile(_GAP + r"\)")
_PARAMETER = re.compile(_GAP + r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([\w./:-]+))""")


@attrs.frozen
class Transform:
    """One entry of the list. A parameter may repeat. Its values are taken out as they are read."""

    name: str
    parameters: dict[str, list[str]] = attrs.Factory(dict)

    def all(self, key: str) -> list[str]:
        return self.parameters.pop(key, [])

    def one(self, key: str) -> str | None:
        values = self.all(key)
        if len(values) > 1:
            raise OptionError(f"{key} is given {len(values)} times")
        return values[0] if values else None

    def count(self, key: str, default: int) -> int:
        text = self.one(key)
        if text is not None and not (re.fullmatch("[0-9]{1,9}", text) and int(text)):
            raise OptionError(f"{key} must be a positive whole number below a billion, not {text!r}")
        return default if text is None else int(text)

    def flag(self, key: str) -> bool:
        text = self.one(key)
        if text is not None and text.lower() not in ("true", "false"):
            raise OptionError(f"{key} must be true or false, not {text!r}")
        return text is not None and text.lower() == "true"


def parse_transforms(text: str) -> list[Transform]:
    transforms, position = [], 0

    def take(pattern: re.Pattern[str]) -> re.Match[str] | None:
        nonlocal position
        match = pattern.match(text, position)
        position = match.end() if match else position
        return match

    def expect(pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if match := take(pattern):
            return match
        rest = text[position:].strip()
        raise OptionError(f"--transforms: expected {what}, found {repr(rest[:40]) if rest else 'the end'}")

    while take(_SPACE) and position < len(text):
        head = expect(_NAME, "the name of a transform")
        transform = Transform(head[1])
        while head[2] and not take(_CLOSE):
            key, *value = expect(_PARAMETER, 'key=value, key="1,2" or a closing parenthesis').groups("")
            transform.parameters.setdefault(key, []).append("".join(value))
        transforms.append(transform)
    if not transforms:
        raise OptionError("--transforms names no transform")
    return transforms
