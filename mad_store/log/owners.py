"""Telling a crashed writer from a slow one, without locks."""

import contextlib
import hashlib
import os
import socket
import time
from functools import cache
from pathlib import Path

from mad_store.log import files


@cache
def _host() -> str:
    """Where process ids mean the same. A hash, so that a shared store names no machine."""
    place = socket.gethostname()
    with contextlib.suppress(OSError):  # Linux tells containers apart, and one boot from the next.
        place += f" {Path('/proc/self/ns/pid').stat().st_ino}"
        place += Path("/proc/sys/kernel/random/boot_id").read_text()
    return hashlib.sha256(place.encode()).hexdigest()[:12]


def me() -> str:
    return f"{_host()}-{os.getpid()}"


def is_gone(owner: str, path: Path, patience: float) -> bool:
    """Whether the owner has exited, or has not touched its file for `patience` seconds."""
    host, _, pid = owner.partition("-")
    try:
        if host == _host():
            os.kill(int(pid), 0)
            return False
        return time.time() - files.patient(path.stat)().st_mtime > patience
    except ProcessLookupError:
        return True
    except OSError:
        return False
