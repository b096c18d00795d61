"""How many tokens a text or an image is likely to take, without a tokenizer."""

from math import ceil, sqrt

from steplens.model import Image

_LETTERS = bytes(97 if chr(byte).isalpha() and byte < 128 else 32 for byte in range(256))
_SYMBOLS = b"".join(
    b"u" if byte > 127 else b"0" if char.isdigit() else b"a" if char.isalpha() else b" " if char == " " else b"."
    for byte, char in enumerate(map(chr, range(256)))
)
_UNKNOWN_SIDE = 1024


def estimate(text: str) -> int:
    """Count the pieces that a BPE tokenizer would cut: word pieces, digits in threes, punctuation, runs of spaces."""
    data = b" " + text.encode(errors="replace")
    letters, symbols = data.translate(_LETTERS), data.translate(_SYMBOLS)
    words = letters.count(b" a") + letters.count(b"a" * 8)
    numbers = symbols.count(b"0") - symbols.count(b"00") - symbols.count(b"0" * 6) + symbols.count(b" 0")
    marks = symbols.count(b".") - symbols.count(b"..")
    return words + numbers + marks + symbols.count(b"  a") + symbols.count(b"  0") + symbols.count(b"u") // 3


def image_tokens(image: Image, model: str | None) -> int:
    """By the provider's size formula; OpenAI's for any other model. An image of unknown size counts as 1024 × 1024."""
    width, height = (max(1, side or _UNKNOWN_SIDE) for side in (image.width, image.height))
    name = (model or "").lower()
    if "claude" in name:
        shrink = min(1, 1568 / max(width, height), sqrt(1_200_000 / (width * height)))
        return ceil(width * height * shrink**2 / 750)
    if "gemini" in name:
        return 258 * ceil(width / 768) * ceil(height / 768)
    shrink = min(1, 2048 / max(width, height), 768 / min(width, height))
    return 85 + 170 * ceil(round(width * shrink, 6) / 512) * ceil(round(height * shrink, 6) / 512)
