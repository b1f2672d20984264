"""What a user's file or folder of tables holds, apart from where it is."""

import hashlib
from functools import lru_cache
from pathlib import Path

from ..errors import InputError

MAX_BYTES = 512 << 20
MAX_FILES = 8192
TABLE_SUFFIXES = ((".csv", ".tsv"), (".txt", ".dat"))
"""A folder's tables have the first of these that any has, so that notes may lie beside them."""
SMALL_BYTES = 1 << 20


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is {'not a file' if path.exists() else 'missing'}")


def files_of(path: Path) -> list[Path]:
    """The file itself, or the tables in a folder by name. Refuses what is over the limits."""
    try:
        files = [path]
        if path.is_dir():
            inside = [file for file in sorted(path.iterdir()) if file.name[0] not in ".~"]
            kinds = ([f for f in inside if f.suffix.lower() in kind] for kind in TABLE_SUFFIXES)
            files = next(filter(None, kinds), [])
        if not files:
            raise InputError(f"{path} holds no .csv, .tsv, .txt or .dat file")
        if len(files) > MAX_FILES:
            raise InputError(f"{path} is over the limit of {MAX_FILES:,} files")
        for file in files:
            require_file(file)
        if sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return files


def content_digest(path: Path) -> str:
    """Of a file's bytes, or of the names and bytes of a folder's tables."""
    digest = hashlib.sha256()
    for file in files_of(path):
        try:
            stat = file.stat()
            # Time stamps are too coarse to show a quick rewrite, which only a small file can have.
            hashed = _hashed if stat.st_size > SMALL_BYTES else _hashed.__wrapped__
            content = hashed(file, (stat.st_ino, stat.st_size, stat.st_ctime_ns))
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
        digest.update(content if file == path else bytes(file.relative_to(path)) + content)
    return digest.hexdigest()[:32]


@lru_cache(256)
def _hashed(file: Path, _version: tuple[int, ...]) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
