"""Opening one input: a path, standard input or a URL, in the format that its first bytes show."""

from __future__ import annotations

import hashlib
import io
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from hepbayes.errors import InputError
from hepbayes.io.contents import Contents
from hepbayes.io.locators import STANDARD_INPUT, is_url, local_path

_BLOCK = 1 << 22


class InputFile:
    """An open file and what it holds. `path` is None for standard input and for URLs."""

    def __init__(self, file: str, base: Path) -> None:
        self.path = None if file == STANDARD_INPUT or is_url(file) else local_path(file, base)
        self._stream: io.BufferedReader | io.BytesIO | None = None
        try:
            self._stream = None if is_url(file) else self._open()
            self.contents = _contents("standard input" if file == STANDARD_INPUT else file, self._stream)
        except IsADirectoryError:
            raise InputError(f"{file} is a folder. Name a file in it.") from None
        except OSError as error:
            raise InputError(f"can't read {file}: {error.strerror or error}.") from None
        except BaseException:
            self.close()
            raise

    def _open(self) -> io.BufferedReader | io.BytesIO:
        if self.path is None:
            return io.BytesIO(sys.stdin.buffer.read() if sys.stdin else b"")
        stream = self.path.open("rb")
        if self.path.is_file():
            return stream
        self.path = None  # a pipe, as from <(command): it can be read once only, and make can't depend on it
        with stream:
            return io.BytesIO(stream.read())

    @cached_property
    def sha256(self) -> str:
        """The digest of the whole file."""
        if self._stream is not None:
            self._stream.seek(0)
            return hashlib.file_digest(self._stream, "sha256").hexdigest()
        digest = hashlib.sha256()
        for block in self._remote_blocks():
            digest.update(block)
        return digest.hexdigest()

    def _remote_blocks(self) -> Iterator[bytes]:
        from hepbayes.io.root_reader import RootContents, reading

        assert isinstance(self.contents, RootContents)  # nothing else is read from a URL
        source = self.contents.root.source
        with reading(self.contents.file):
            for start in range(0, source.num_bytes, _BLOCK):
                yield source.chunk(start, min(start + _BLOCK, source.num_bytes)).raw_data.tobytes()

    def close(self) -> None:
        """Give the file's descriptor back."""
        if self._stream is not None:
            self._stream.close()


def _contents(file: str, stream: IO[bytes] | None) -> Contents:
    # Each format's module is imported when it is met: uproot alone takes longer than a small fit.
    start = b"" if stream is None else stream.read(5)
    if stream is None or start == b"root\0":
        from hepbayes.io.root_reader import RootContents

        return RootContents(file, stream)
    if not start:
        raise InputError(f"{file} is empty. Check the step that should have written it.")
    if file.lower().endswith(".root"):
        raise InputError(f"{file} is not a ROOT file: it doesn't start as one. Copy or write it again.")
    raw = start + stream.read()
    if file.lower().endswith(".json") or raw[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        from hepbayes.io.uhi_reader import UhiContents

        return UhiContents(file, raw)
    from hepbayes.io.tables import TableContents

    return TableContents(file, raw)
