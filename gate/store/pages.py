"""Zeroes the unused bytes of a SQLite file's pages, by https://sqlite.org/fileformat.html.

`secure_delete` zeroes a deleted row and a freed page. But when SQLite moves rows within a tree, it leaves
copies of them in the gap between a page's pointers and its cells. SQLite never reads that gap, so zeroing
it changes no data, even if it is cut short.
"""

import os
import struct
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

_FILE_HEADER = struct.Struct(">16xH2xB11xI16xI")  # page size, reserved bytes, free list, auto-vacuum
_FILE_HEADER_BYTES = 100
_TREE_HEADER = struct.Struct(">BHHH")  # type, first free block, cells, where the cells start
_TREE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by type
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_LOCK_BYTE = 2**30
_LARGEST_PAGE = 65_536
_ZEROS = memoryview(bytes(_LARGEST_PAGE))


class Pages:
    """Of a file that holds all of its log, and that SQLite does not write to meanwhile."""

    def __init__(self, file: FileIO) -> None:
        self._file, self._has_written = file, False
        file.seek(0)
        size, reserved, self._free_list, self._has_maps = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
        self._size: int = _LARGEST_PAGE if size == 1 else size
        self._usable: int = self._size - reserved
        self._count = file.seek(0, os.SEEK_END) // self._size

    def sweep_logged(self, log_path: Path, frames: int) -> None:
        numbers = set()
        with log_path.open("rb", 0) as log:
            for frame in range(frames):
                log.seek(_LOG_HEADER_BYTES + frame * (_FRAME_HEADER_BYTES + self._size))
                numbers.add(int.from_bytes(log.read(4)))
        for number in sorted(numbers):
            self._sweep(number, with_free_blocks=False)
        self._sync()

    def sweep_all(self) -> None:
        """Free pages and blocks too, as whoever wrote the file may not have used `secure_delete`."""
        for number in range(1, self._count + 1):
            self._sweep(number, with_free_blocks=True)
        trunk, seen = self._free_list, set()
        while 0 < trunk <= self._count and trunk not in seen:
            seen.add(trunk)
            page = self._read(trunk)
            following, count = struct.unpack_from(">II", page)
            for leaf in struct.unpack_from(f">{count}I", page, 8):
                self._zero(leaf, self._read(leaf), 0, self._usable)
            self._zero(trunk, page, 8 + 4 * count, self._usable)
            trunk = following
        self._sync()

    def _sweep(self, number: int, *, with_free_blocks: bool) -> None:
        if number > self._count or self._is_reserved(number):
            return
        page, at = self._read(number), _FILE_HEADER_BYTES if number == 1 else 0
        kind, free_block, cells, content = _TREE_HEADER.unpack_from(page, at)
        # Any other page starts with a page's number, whose first byte is below every type's.
        if kind in _TREE_HEADER_BYTES and self._count < kind << 24:
            self._zero(number, page, at + _TREE_HEADER_BYTES[kind] + 2 * cells, content or _LARGEST_PAGE)
            for start, end in _free_blocks(page, free_block) if with_free_blocks else ():
                self._zero(number, page, start, end)

    def _is_reserved(self, number: int) -> bool:
        """The page of the lock, and those of auto-vacuum's map."""
        lock = _LOCK_BYTE // self._size + 1
        own_map = number - (number - 2) % (self._usable // 5 + 1)
        return number == lock or (bool(self._has_maps) and number == own_map + (own_map == lock))

    def _read(self, number: int) -> bytes:
        self._file.seek((number - 1) * self._size)
        return self._file.read(self._size)

    def _zero(self, number: int, page: bytes, start: int, end: int) -> None:
        if start < end <= self._usable and not page.startswith(zeros := _ZEROS[: end - start], start):
            self._file.seek((number - 1) * self._size + start)
            while zeros:
                zeros = zeros[self._file.write(zeros) :]
            self._has_written = True

    def _sync(self) -> None:
        if self._has_written:
            os.fsync(self._file.fileno())


def _free_blocks(page: bytes, at: int) -> Iterator[tuple[int, int]]:
    while 0 < at <= len(page) - 4:
        following, size = struct.unpack_from(">HH", page, at)
        yield at + 4, at + size
        at = following if following > at else 0
