"""Python's own threshold spends a fifth of a command, and a quarter of a run, scanning objects in use."""

import gc


def collect_rarely() -> int:
    """Raise the garbage collector's threshold, unless it is switched off. Returns the one before."""
    before = gc.get_threshold()[0]
    gc.set_threshold(before and max(before, 400_000))
    return before
