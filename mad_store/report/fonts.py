"""Fonts for names in any script. A PDF carries its own glyphs, and matplotlib's font has only some."""

from collections.abc import Iterable

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_DEFAULT = "DejaVu Sans"


def covering(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Installed families that between them can draw the texts, and the characters that none can."""
    lacking = {character for text in texts for character in text if not character.isascii()}
    families = []
    regular = (
        font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400
    )
    for font in sorted(regular, key=lambda font: (font.name != _DEFAULT, "Sans" not in font.name, font.name)):
        if lacking and not font.name.startswith("Last Resort") and font.name not in families:
            try:
                face = FT2Font(font.fname)
            except (OSError, RuntimeError):  # Listed in matplotlib's cache, but gone or unreadable.
                continue
            if drawn := {
                character for character in lacking if face.scalable and face.get_char_index(ord(character))
            }:
                families.append(font.name)
                lacking -= drawn
    return list(dict.fromkeys([_DEFAULT, *families])), lacking


def spelt(text: str, lacking: set[str]) -> str:
    """Code points tell two names apart, as boxes would not."""
    return "".join(f"[U+{ord(character):04X}]" if character in lacking else character for character in text)
