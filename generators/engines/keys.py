"""Which key a server is sent, and keeping every key out of the text that comes back."""

import base64
import html
import ipaddress
import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

import httpx

from mad_store.schemas.errors import MadError

DEFAULT_VARIABLE = "OPENAI_API_KEY"
_USUAL_IN_A_PATH = re.compile(r"(v\d\w{0,6}|api|openai|deployments|inference|models)?")


def is_loopback(url: httpx.URL) -> bool:
    try:
        address = ipaddress.ip_address(url.host)
    except ValueError:
        return url.host == "localhost"
    return address.is_loopback or address.is_unspecified


def variable_for(url: httpx.URL, named: str | None) -> str | None:
    """The variable whose key goes to this server. Unasked, OpenAI's goes only to OpenAI and to loopback."""
    at_openai = url.scheme == "https" and f".{url.host}".endswith(".api.openai.com")
    return named or (DEFAULT_VARIABLE if at_openai or is_loopback(url) else None)


def read(variable: str | None, *, required: bool) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if required and not key:
        # What is not spelt like a variable may be the key itself.
        named = variable if re.fullmatch(r"[A-Z_][A-Z_\d]*", variable or "") else "named for the server's key"
        raise MadError(f"The environment variable {named} is not set. Put the key in it.")
    if not (key.isascii() and key.isprintable()):
        raise MadError(f"{variable} holds a character that no key has. Set it again.")
    return key


def shown(url: httpx.URL, path: str) -> str:
    """An address without anything that may be a key."""
    parts = (part if _USUAL_IN_A_PATH.fullmatch(part) else "***" for part in path.split("/"))
    return f"{url.scheme}://{url.netloc.decode()}{'/'.join(parts)}"


def in_url(url: httpx.URL, path: str, model: str) -> list[str]:
    """Every part of an address that may be a key."""
    found = [url.password or url.username, url.userinfo.decode()]
    found += [value or name for name, value in url.params.multi_items() if "version" not in name]
    found += [unquote(part) for part in path.split("/") if not _USUAL_IN_A_PATH.fullmatch(part)]
    if url.userinfo:
        found.append(base64.b64encode(f"{url.username}:{url.password}".encode()).decode())
    return [secret for secret in found if secret not in model]


class Redactor:
    """Hides secrets, as they are or escaped for a URL, JSON or HTML."""

    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted(set(secrets), key=len, reverse=True)
        self._patterns = [(secret, re.compile("".join(map(_spellings, secret)))) for secret in longest_first]

    def __call__(self, text: str, *, prose: bool = False) -> str:
        """In a model's `prose`, a key that is a plain word, such as EMPTY, is that word."""
        text = text.encode(errors="replace").decode()  # A text may be cut inside a surrogate pair.
        for secret, pattern in self._patterns:
            if len(secret) >= (4 if not prose else 16 if secret.isalpha() else 8):
                text = pattern.sub("***", text)
        return text


def _spellings(character: str) -> str:
    code = ord(character)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    escaped = rf"{in_url}|\\{{1,4}}u{code:04x}|&#0{{0,3}}{code};|&#x0{{0,3}}{code:x};"
    plain = re.escape(character)
    if not character.isalnum():
        plain = rf"{re.escape(html.escape(character))}|\\{{0,7}}{plain}"
    return f"(?:(?i:{escaped})|{plain})"
