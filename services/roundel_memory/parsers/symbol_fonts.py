"""Maps the fonts Symbol and Wingdings, from which Word takes signs such as ≥ and ✓, to Unicode."""

_SYMBOL_LOW = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"  # noqa: RUF001
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑"  # noqa: RUF001
_FONTS = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0)) | {0xF1: "⟩", 0xF2: "∫"},
    "wingdings": {0x20: " ", 0x6F: "☐", 0x78: "☒", 0xA7: "▪", 0xA8: "☐", 0xDF: "←", 0xE0: "→"}
    | dict(enumerate("✗✓☒☑", 0xFB)),
}


def is_symbol_font(font: str) -> bool:
    return font.lower() in _FONTS


def shown_by(font: str, code: int) -> str:
    """The character that a font shows for a code, or U+FFFD if that is unknown. Word adds U+F000 to some codes."""
    if code >> 8 not in (0, 0xF0):
        return chr(code)
    return _FONTS.get(font.lower(), {}).get(code & 0xFF, "\ufffd")
