"""Write a file whole or not at all, and never over an input."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work is done, an output that is an input or cannot be written."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    for given in filter(None, inputs):
        both_exist = target.exists() and Path(given).exists()
        if target.samefile(given) if both_exist else target == Path(given).resolve():
            raise ValueError(f"Writing {path} would replace {given}. Choose another name.")
    if not _is_device(path) and not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` only if the block ends well."""
    check_output(path)
    with naming_full_disk(path), _draft_of(path) as file:
        yield file


@contextmanager
def naming_full_disk(path: PathLike) -> Iterator[None]:
    """Name the file that found no room, which the error of a failed write does not."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


@contextmanager
def _draft_of(path: PathLike) -> Iterator[BinaryIO]:
    if _is_device(path):  # Such as /dev/null, which must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    with TemporaryDirectory(prefix=".rpdask-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            yield file
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _is_device(path: PathLike) -> bool:
    return Path(path).exists() and not Path(path).is_file()
