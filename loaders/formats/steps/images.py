"""Rebuilds pictures. A dump has a step's pixels without their size, and the size only in later prompts."""

import base64
import io
import re

from steplens.errors import InputError
from steplens.loaders.files import reprs
from steplens.model import Image, Json

_PIL_REPR = re.compile(r"<[\w.]+ image mode=\S+ size=(\d{1,6})x(\d{1,6})")
_BASE64 = re.compile(r"(?:data:[\w/+.-]+;base64,)?([A-Za-z0-9+/]{16,}={0,2})")
_SIGNATURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff\xe0": "image/jpeg", b"\xff\xd8\xff\xe1": "image/jpeg"} | {
    b"\xff\xd8\xff\xdb": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"RIFF": "image/webp",
}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""By bytes a pixel."""


def describe_image(value: Json) -> Image:
    """What a value says of a picture by itself: its size, and the picture too if it is a whole file."""
    if isinstance(value, dict):
        size = value.get("_size", value.get("size"))
        if isinstance(size, list) and len(size) == 2 and all(type(side) is int and 0 < side < 10**6 for side in size):
            return _picture(_payload(value), Image(*size))
    elif isinstance(value, str) and (match := _PIL_REPR.match(value)):
        return Image(int(match[1]), int(match[2]))
    return _picture(_payload(value), Image())


class ImageDecoder:
    """Decodes each distinct picture once: a task's images are copied onto every action."""

    def __init__(self, sizes: set[Image]) -> None:
        self._sizes = sizes
        """Every size that the run mentions."""
        self._made: dict[tuple[str, Image | None], Image] = {}

    def picture(self, value: Json, size: Image | None) -> Image:
        """`size` is what a prompt says of this very picture."""
        if not isinstance(value, str) or _PIL_REPR.match(value):
            return describe_image(value)
        if (value, size) not in self._made:
            data = _payload(value)
            fitting = [known for known in self._sizes if _mode(data, known)]
            made = _picture(data, size or (fitting[0] if len(fitting) == 1 else Image()))
            self._made[value, size] = next((same for same in self._made.values() if same == made), made)
        return self._made[value, size]


def _payload(value: Json) -> bytes:
    if isinstance(value, dict):
        value = value.get("data", value.get("url"))
    try:
        if isinstance(value, str) and value.startswith(("b'", 'b"')):
            return reprs.parse_bytes(value)
        if isinstance(value, str) and (match := _BASE64.fullmatch(value)):
            return base64.b64decode(match[1])
    except (InputError, ValueError):
        pass
    return b""


def _mode(pixels: bytes, size: Image) -> str | None:
    area = (size.width or 0) * (size.height or 0)
    return _MODES.get(len(pixels) // area) if area and len(pixels) % area == 0 else None


def _picture(data: bytes, size: Image) -> Image:
    media_type = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    mode = _mode(data, size)
    if media_type is None and mode is None:
        return size
    import PIL.Image

    if media_type is not None:
        try:
            with PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as opened:
                return Image(opened.width, opened.height, data, media_type)
        except (OSError, ValueError, PIL.Image.DecompressionBombError):
            pass
    if mode is None or size.width is None or size.height is None:
        return size
    file = io.BytesIO()
    PIL.Image.frombytes(mode, (size.width, size.height), data).save(file, "PNG", compress_level=3)
    return Image(size.width, size.height, file.getvalue())
