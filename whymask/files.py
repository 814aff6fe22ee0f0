"""Writing a file so that a crash or a full disk leaves the old one, never half of the new."""

import tempfile
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        partial = Path(scratch, path.name)
        partial.write_bytes(content)
        partial.replace(path)
