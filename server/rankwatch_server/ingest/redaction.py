"""Takes the usual forms of tokens and passwords out of exception messages and source lines."""

from __future__ import annotations

import functools
import re

HIDDEN = "***"

#: A word that ends the name of a secret, as in ``hf_token`` but not ``token_id`` or ``tokens``.
_NAME = (
    r"(?:(?<!pad_)(?<!eos_)(?<!bos_)(?<!unk_)(?<!sep_)(?<!cls_)(?<!mask_)token|secret|passw(?:or)?d"
    r"|pwd|(?:api|access|secret|private|account|auth)[_-]?key|credentials?|signature)"
)
#: In each of these, the first group stays and the rest of the match goes.
_ANYWHERE = (
    r"(\w://[^\s/:@]{0,200}:)[^\s/]{1,400}(?=@)",
    r"(\w://)[\w-]{20,400}(?=@)",
    r"(?i)(\b(?:bearer|basic) )(?=[a-z]*[^a-z\s])[\w.~+/=-]{12,}",
    rf"(?i)([?&;](?:[\w-]{{0,40}}{_NAME}|key|sig)=)[^\s&;\"'{{]+",
    rf"(?i)(--[\w-]{{0,40}}{_NAME}(?:[= ]|[\"'], ?[\"']))[^\s\"'{{]+",
    rf"(?i)({_NAME}[\"']?\]?\s{{0,4}}(?:[:=]|==|,(?<=[\"'],))\s{{0,4}}b?[\"'])(?![<\[{{])[^\"']+",
    r"(\blogin\((?:key=)?[\"'])[^\"']+",
    r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\s\S]*",
    r"(\b(?:hf_|gh[opsur]_|github_pat_|glpat-|xox[abprs]-|sk-|nvapi-|wandb_v1_))"
    r"(?=[\w-]{0,99}[\dA-Z])[\w-]{16,}",
    r"(\b(?:AKIA|ASIA))[A-Z\d]{16}\b",
    r"(\bAIza)[\w-]{30,}",
    r"(\beyJ)[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?",
)
#: In source code, a value without quotes is only a variable's name.
_IN_MESSAGES = (rf"(?i)({_NAME}(?:=|: ?(?=\S*\d)))(?![<\[\"'*])[^\s,;&)\"']{{4,}}",)

_FOR_CODE = [re.compile(pattern) for pattern in _ANYWHERE]
_FOR_MESSAGES = [re.compile(pattern) for pattern in (*_ANYWHERE, *_IN_MESSAGES)]


@functools.lru_cache(4096)
def redact_code(line: str) -> str:
    return _redact(line, _FOR_CODE)


@functools.lru_cache(256)
def redact_message(message: str) -> str:
    return _redact(message, _FOR_MESSAGES)


def _redact(text: str, patterns: list[re.Pattern[str]]) -> str:
    hidden = text
    for pattern in patterns:
        hidden = pattern.sub(rf"\1{HIDDEN}", hidden)
    return hidden
