"""The engine options that change what a model says, in the form in which a run records them."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

# The others change only speed and memory, so a run may resume under any.
_SHAPING = (
    *("extra_body", "gguf_file", "hf_config_path", "hf_overrides", "kv_cache_dtype", "load_format"),
    *("logits_processors", "quantization_config", "subfolder", "tokenizer", "variant"),
)
OWN_FIELDS = ("model", "messages", "temperature", "top_p", "max_tokens", "max_completion_tokens", "seed")
"""A seat sets these, so `extra_body` cannot."""
_SECRET_NAME = re.compile(r"key|secret|passw|auth|credential|cookie|signature|header|token$", re.IGNORECASE)
_MAY_BE_SECRET = re.compile(r"[\w+/=-]{16}|://")
_HIDDEN = "***"


def recorded(options: Mapping[str, Any]) -> str:
    """A JSON object. A secret is left out, and text that may be one gives way to its hash."""
    shaping = {name: options[name] for name in _SHAPING if options.get(name)}
    if isinstance(body := shaping.get("extra_body"), dict):
        shaping["extra_body"] = applied(body)
    plain = json.loads(json.dumps(shaping, default=str))
    return json.dumps(_hide(plain, secret=False), sort_keys=True, separators=(",", ":"))


def applied(extra_body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in extra_body.items() if name not in OWN_FIELDS}


def restored(record: str | None) -> dict[str, Any]:
    """The recorded options, apart from those with hidden text, which the user has to give again."""
    return {name: value for name, value in json.loads(record or "{}").items() if _HIDDEN not in str(value)}


def secrets_in(value: Any, *, secret: bool = False) -> list[str]:
    """The texts that stand under a secret's name."""
    if isinstance(value, dict):
        return [
            text
            for name, item in value.items()
            for text in secrets_in(item, secret=secret or _names_secret(name))
        ]
    if isinstance(value, list):
        return [text for item in value for text in secrets_in(item, secret=secret)]
    return [value] if isinstance(value, str) and secret else []


def _names_secret(name: object) -> bool:
    return bool(_SECRET_NAME.search(str(name)))


def _hide(value: Any, *, secret: bool) -> Any:
    if isinstance(value, dict):
        return {name: _hide(item, secret=secret or _names_secret(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, secret=secret) for item in value]
    if isinstance(value, str) and secret:
        return _HIDDEN
    if isinstance(value, str) and _MAY_BE_SECRET.search(value):
        return _HIDDEN + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:8]
    return value
