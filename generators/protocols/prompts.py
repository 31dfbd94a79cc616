"""The templates that prompts are made of, and the checks on those that a user puts in their place."""

import difflib
import re
from collections.abc import Iterable, Mapping

from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.messages import PEER
from mad_store.generators.protocols.methods import PROTOCOLS
from mad_store.schemas.errors import MadError, near

_JUSTIFY = (
    'Justify your answer briefly, step by step. Then end with a line that starts with "Answer:" and gives '
)

TEMPLATES = {
    "role": "",
    "first": "{question}\n\n{format}",
    "recheck": (
        "Check your response for mistakes. Then respond again, keeping or changing what you said.\n\n"
        "{question}\n\n{format}"
    ),
    "option": "{letter}) {text}",
    "format_number": _JUSTIFY + "only the number.",
    "format_choice": _JUSTIFY + "only the letter of your option.",
    "format_text": _JUSTIFY + "only the answer.",
    "format_essay": 'Write the biography as bullet points: one fact to a line, each line starting with "- ".',
    "example_question": "",
    "example_response": "",
    "silence": "(no response)",
}
"""The templates of every protocol. The task fills in `role` and the worked example."""

_OF_PEERS = {
    "peer": PEER,
    "unnamed": "Response {number}, from round {round}:\n{text}",
    "join": (
        "Other agents have spoken before you.\n\n{peers}\n\n"
        "Check their responses. Then give your own.\n\n{question}\n\n{format}"
    ),
    "update": (
        "The other agents responded as follows.\n\n{peers}\n\n"
        "Check their responses and yours. Then respond again, keeping or changing what you said.\n\n"
        "{question}\n\n{format}"
    ),
    "judge": (
        "You are the judge of a debate. These are the final responses, in no particular order.\n\n{peers}\n\n"
        "Check each on its merits. Then decide.\n\n{question}\n\n{format}"
    ),
}

# Seeds hash a run's templates, so without options these four record the ones that they always have.
_FROZEN = {"debate": ("peer", "update"), "sequential": ("peer", "update", "join"), "sample": (), "solo": ()}

KNOWN = TEMPLATES | _OF_PEERS
"""Every built-in template, so that a user's protocol can build on any of ours."""
for _function in PROTOCOLS.values():
    KNOWN |= Protocol("", _function).defaults.templates

_OF_PROBLEM = {"question", "format", "gold", "distractor"}
_OF_TURN = {"text", "answer", "confidence", "agent", "round", "role", "number"}
_NEEDED = {"first": {"question"}, "join": {"question", "peers"}, "option": {"text"}}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def is_plain(protocol: Protocol) -> bool:
    """One of the first four, with no option."""
    return protocol.name in _FROZEN and not protocol.settings


def defaults_for(protocol: Protocol) -> dict[str, str]:
    if is_plain(protocol):
        return TEMPLATES | {name: _OF_PEERS[name] for name in _FROZEN[protocol.name]}
    return TEMPLATES | _OF_PEERS | dict(protocol.defaults.templates)


def require_known(replaced: Iterable[str], protocols: Iterable[Protocol]) -> None:
    known = set(KNOWN).union(*(protocol.defaults.templates for protocol in protocols))
    if unknown := set(replaced) - known:
        raise MadError(f'There is no template "{min(unknown)}". Use one of: {near(min(unknown), known)}.')


def _placeholders(name: str, default: str) -> set[str]:
    own = set(_PLACEHOLDER.findall(default))
    if name in TEMPLATES and name not in ("first", "recheck"):
        return own
    return own | _OF_PROBLEM | (_OF_TURN if "text" in own else set())


def unfilled(name: str, template: str) -> list[str]:
    """What looks like a placeholder and is none. Braces that follow a LaTeX command or sign do not."""
    words = re.findall(r"(?<![\w{}^])\{([a-z_]{3,})\}", template)
    return sorted(set(words) - _placeholders(name, KNOWN[name])) if name in KNOWN else []


def templates_for(protocol: Protocol, replaced: Mapping[str, str]) -> dict[str, str]:
    """The protocol's templates with the user's in their place. Those of other protocols are left out."""
    defaults = defaults_for(protocol)
    templates = defaults | {
        name: text
        for name, text in replaced.items()
        if name in defaults or (name in KNOWN and not protocol.built_in)
    }
    for name, template in templates.items():
        default = defaults[name] if name in defaults else KNOWN[name]
        if template == default or not (allowed := _placeholders(name, default)):
            continue
        used = set(_PLACEHOLDER.findall(template))
        needed = _NEEDED.get(name, allowed & {"peers"})
        if "text" in allowed and not used & {"text", "answer", "confidence"}:
            needed = {"text"}
        mistyped = {
            word for word in used - allowed if difflib.get_close_matches(word, {"peers"} | allowed, 1, 0.8)
        }
        if mistyped or needed - used:
            fault = f"cannot fill {{{min(mistyped)}}}" if mistyped else f"lacks {{{min(needed - used)}}}"
            names = ", ".join(f"{{{word}}}" for word in sorted(allowed))
            raise MadError(f'The template "{name}" {fault}. Its placeholders are {names}.')
    if bool(templates["example_question"]) != bool(templates["example_response"]):
        raise MadError("A worked example needs both example_question and example_response.")
    return templates
