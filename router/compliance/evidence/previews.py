"""Drawing an image, or the first page of a PDF, as a plain JPEG.

Files come from providers and users, so none is given to the reader's browser to interpret. The decoders run in a
process of their own, which is this file, so that a bad file cannot crash or stall the router.
"""

import io
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

_SIGNATURES = {
    b"%PDF-": "pdf",
    b"\x89PNG\r\n": "png",
    b"\xff\xd8\xff": "jpg",
    b"GIF8": "gif",
    b"II*\0": "tif",
    b"MM\0*": "tif",
}
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "WEBP")
_LONGEST_SIDE = 1200
_MOST_MEMORY = 1_500_000_000
_INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT")


@dataclass(frozen=True)
class Preview:
    jpeg: bytes
    pages: int


def extension_of(content: bytes) -> str | None:
    """Tell a PDF or an image by its first bytes, whatever it was labelled as. Returns None for anything else."""
    if content[:4] + content[8:12] == b"RIFFWEBP":
        return "webp"
    return next((name for start, name in _SIGNATURES.items() if content.startswith(start)), None)


def preview_of(content: bytes, timeout_s: float) -> Preview | None:
    """Return None if the file is damaged, locked, too large or too slow to draw."""
    # The process gets none of the router's secrets.
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    command = [sys.executable, "-P", __file__]
    try:
        done = subprocess.run(
            command, input=content, capture_output=True, env=environment, timeout=timeout_s, check=True
        )
        pages, _, jpeg = done.stdout.partition(b"\n")
        return Preview(jpeg, int(pages))
    except (subprocess.SubprocessError, OSError, ValueError):
        return None


def _draw(content: bytes) -> bytes:
    from PIL import Image, ImageOps

    if extension_of(content) == "pdf":
        import pypdfium2

        document = pypdfium2.PdfDocument(content)
        page, pages = document[0], len(document)
        image = page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil()
    else:
        opened = Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS)
        pages, image = getattr(opened, "n_frames", 1), ImageOps.exif_transpose(opened)
    image = image.convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    on_paper = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    on_paper.save(output := io.BytesIO(), "JPEG", quality=85)
    return b"%d\n%b" % (pages, output.getvalue())


if __name__ == "__main__":
    # Not every system has this limit.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    sys.stdout.buffer.write(_draw(sys.stdin.buffer.read()))
