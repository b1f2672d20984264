"""An append-only file of fixed-width rows, mapped into memory."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from .files import Damage

Places = NDArray[np.int64]


class MappedRows:
    """`rows` is [rows, row_bytes]: the file's whole rows as of the last `refresh`."""

    def __init__(self, path: Path, row_bytes: int) -> None:
        self.path, self.row_bytes = path, row_bytes
        self.rows: NDArray[np.uint8] = np.empty((0, row_bytes), np.uint8)
        self._map: mmap.mmap | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def refresh(self) -> None:
        try:
            if not self.path.is_file():
                raise Damage(f"{self.path} is missing")
            with self.path.open("rb") as file:
                size = file.seek(0, 2) // self.row_bytes * self.row_bytes
                if size == self.rows.size:
                    return
                self._map = mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ) if size else None
        except OSError as error:
            raise Damage(f"cannot read {self.path}: {error.strerror}") from None
        self.rows = np.frombuffer(self._map or b"", np.uint8).reshape(-1, self.row_bytes)

    def take(self, places: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        """A copy of some rows, as records."""
        return self.rows.take(places, axis=0).reshape(-1).view(dtype)

    def checksums(self, starts: Places, stops: Places, less_bytes: int = 0) -> NDArray[np.uint32]:
        """The CRC-32 of each run of rows, without its last `less_bytes`."""
        data = self.rows.reshape(-1).data
        spans = (starts * self.row_bytes).tolist(), (stops * self.row_bytes - less_bytes).tolist()
        return np.array([crc32(data[a:b]) for a, b in zip(*spans, strict=True)], np.uint32)

    def close(self) -> None:
        """Unmap the file, until the next `refresh`."""
        self.rows, self._map = self.rows[:0].copy(), None

    def release(self) -> None:
        """Hand the pages that were read back to the system's cache."""
        if self._map:
            self._map.madvise(mmap.MADV_DONTNEED)
