"""What the store asks of a filesystem, made to hold on NFS, on macOS and among the members of a group."""

import contextlib
import errno
import fcntl
import functools
import os
import shutil
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from mad_store.schemas.errors import MadError

_ENTRIES = {"data", "journals", "manifests", "staging", "store.json"}
_SHARED = stat.S_ISGID | stat.S_IWGRP

P = ParamSpec("P")
T = TypeVar("T")


def patient(call: Callable[P, T]) -> Callable[P, T]:
    """NFS calls a file stale once another machine has replaced or deleted it. Its name then tells which."""

    @functools.wraps(call)
    def retried(*args: P.args, **options: P.kwargs) -> T:
        for wait in (0, 0.01, 0.05, 0.25, 0):
            try:
                return call(*args, **options)
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
                name = error.filename
                time.sleep(wait)
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ESTALE), name)

    return retried


@patient
def read(path: Path, start: int = 0, size: int = -1) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


@patient
def size(path: Path) -> int:
    with path.open("rb", buffering=0) as file:  # A network filesystem may answer `stat` from its cache.
        return file.seek(0, os.SEEK_END)


def exists(path: Path) -> bool:
    try:
        return bool(patient(path.stat)())
    except FileNotFoundError:
        return False


def listing(folder: Path) -> list[str]:
    try:
        return patient(lambda: os.listdir(folder))()  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        patient(path.unlink)()


def flush(descriptor: int) -> None:
    """Wait for the disk. On macOS `fsync` stops at the drive's cache."""
    try:
        fcntl.fcntl(descriptor, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009
    except AttributeError:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # As on a network share.
            raise
        os.fsync(descriptor)


@patient
def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def _inherit(path: Path) -> None:
    """Give the group of a new entry's folder the rights that it has there, whatever the umask."""
    folder, own = path.parent.stat(), path.stat()
    rights = stat.S_IRWXG | stat.S_ISGID if stat.S_ISDIR(own.st_mode) else stat.S_IRGRP | stat.S_IWGRP
    with contextlib.suppress(OSError):  # The user is not in that group, or the filesystem has no modes.
        if own.st_gid != folder.st_gid:
            os.chown(path, -1, folder.st_gid)
        if folder.st_mode & rights & ~own.st_mode:
            path.chmod(stat.S_IMODE(own.st_mode) | folder.st_mode & rights)


def touch(path: Path) -> None:
    path.touch()
    _inherit(path)


def write(path: Path, source: Any) -> None:
    """Make a new file from an open one, and wait for the disk."""
    try:
        with path.open("xb") as file:
            _inherit(path)
            shutil.copyfileobj(source, file, 2**22)
            file.flush()
            flush(file.fileno())
    except BaseException:
        remove(path)
        raise


def is_store(folder: Path) -> bool:
    return (folder / "manifests").is_dir() and (
        (folder / "store.json").exists() or (folder / "data").is_dir()
    )


def prepare(root: Path, folder: str) -> Path:
    """Make one of the store's folders, unless `root` is something else of the user's."""
    visible = {name for name in listing(root) if not name.startswith(".")}
    if root.is_file() or (visible - _ENTRIES and not visible & {"manifests", "store.json"}):
        raise MadError(f"{root} exists and is not a store. Give --store a new or empty folder.")
    target = root / folder
    try:
        for path in [path for path in (*reversed(target.parents), target) if not path.is_dir()]:
            path.mkdir(exist_ok=True)
            # The store itself opens to a group only in a folder that was set up for sharing.
            if root in path.parents or path.parent.stat().st_mode & _SHARED == _SHARED:
                _inherit(path)
    except OSError as error:
        cause = f"{error.strerror}, so nothing can be stored here. Name another place with --store"
        raise OSError(error.errno, cause, str(root)) from None
    return target
