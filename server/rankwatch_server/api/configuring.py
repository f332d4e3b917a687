"""Reads the settings, and words a mistake in them without giving a secret away."""

from __future__ import annotations

from typing import Any

import pydantic
import pydantic_settings

from rankwatch_server.settings import Settings
from rankwatch_server.settings.notifying import Notifying

#: A receiver's URL is its password.
SECRET = frozenset({"token", *Notifying.model_fields})


class SettingError(Exception):
    """The message is one line, for people."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_settings(**flags: Any) -> Settings:
    """A flag that was left out yields to its variable."""
    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    try:
        return Settings(**given)
    except pydantic_settings.SettingsError as error:
        raise SettingError(error) from None
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ")
    if problem["type"] != "value_error":
        reason = reason.lower()
    if not problem["loc"]:
        raise SettingError(reason)
    name = str(problem["loc"][0])
    source = flag(name) if name in given else f"RANKWATCH_{name.upper()}"
    if name in SECRET:
        raise SettingError(f"{source} is not valid: {_without(problem['input'], reason)}")
    raise SettingError(f"{source} is {problem['input']!r}: {reason}")


def _without(value: object, reason: str) -> str:
    for each in value if isinstance(value, list | tuple) else [value]:
        reason = reason.replace(repr(each), "the value")
        if len(str(each)) > 8:  # a shorter one may be a word of the reason
            reason = reason.replace(str(each), "the value")
    return reason
