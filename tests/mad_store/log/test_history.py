"""Any history of appends, crashes, compactions, merges and copies, against a dict."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.log import owners, verification, writer
from tests.transcripts import expected, fill, recording, stored, write

runs, sides, counts = st.sampled_from("abc"), st.integers(0, 1), st.integers(1, 9)


@contextlib.contextmanager
def images(root, into):
    """Copy the store before each step that reaches the disk. Each copy is what a crash there would leave."""
    taken = []

    def before(step):
        def wrapped(*args, **options):
            if not taken or taken[-1]:  # The copy's own steps are not the store's.
                taken.append(None)
                taken[-1] = shutil.copytree(root, into / str(len(taken)))
            return step(*args, **options)

        return wrapped

    with contextlib.ExitStack() as stack:
        for name in ("fsync", "link", "unlink", "rename", "replace"):
            stack.enter_context(mock.patch.object(os, name, before(getattr(os, name))))
        yield taken


class History(RuleBasedStateMachine):
    @initialize(rotate=st.booleans())
    def start(self, rotate):
        self.folder = Path(tempfile.mkdtemp())
        self.stores = [Store(self.folder / name) for name in "xy"]
        self.keys = [set(write(store, "first", [0])) for store in self.stores]
        self.patches = contextlib.ExitStack()
        self.patches.enter_context(mock.patch.object(owners, "is_gone", lambda *_: True))
        self.rotate = rotate

    def restore(self, side, image):
        shutil.rmtree(self.stores[side].path)
        shutil.move(image, self.stores[side].path)
        self.stores[side] = Store(self.stores[side].path)

    def appending(self, side, run, count, recorder):
        self.keys[side].update(itertools.islice(fill(recorder, run, range(99)), count))
        recorder.flush()

    @rule(side=sides, run=runs, count=counts)
    def append_and_seal(self, side, run, count):
        with (
            mock.patch.object(writer, "_FULL", 1 if self.rotate else 2**30),
            mock.patch.object(owners, "is_gone", lambda *_: False),
            recording(self.stores[side], run) as recorder,
        ):
            self.appending(side, run, count, recorder)
            self.appending(side, run, count, recorder)

    @rule(side=sides, run=runs, count=counts, tail=st.binary(max_size=40))
    def append_and_crash(self, side, run, count, tail):
        with recording(self.stores[side], run) as recorder:
            self.appending(side, run, count, recorder)
            image = shutil.copytree(self.stores[side].path, self.folder / "image")
        for journal in image.glob("journals/*"):
            with journal.open("ab") as file:
                file.write(tail)
        self.restore(side, image)

    @rule(side=sides, step=st.integers(0, 99))
    def crash_while_compacting(self, side, step):
        with images(self.stores[side].path, self.folder / "images") as taken:
            self.stores[side].compact()
        if taken:
            self.restore(side, taken[step % len(taken)])
            shutil.rmtree(self.folder / "images")

    @rule(side=sides)
    def compact(self, side):
        self.stores[side].compact()

    @rule(side=sides)
    def merge(self, side):
        self.stores[side].merge(self.stores[1 - side].path)
        self.keys[side] |= self.keys[1 - side]

    @rule(side=sides)
    def copy_over(self, side):
        shutil.copytree(self.stores[1 - side].path, self.stores[side].path, dirs_exist_ok=True)
        self.stores[side].merge()
        self.keys[side] |= self.keys[1 - side]

    @invariant()
    def holds_each_acknowledged_turn_once(self):
        for store, keys in zip(self.stores, self.keys, strict=True):
            assert stored(store) == expected(keys)

    def teardown(self):
        if hasattr(self, "folder"):
            assert not any(verification.verify(Handle(store.path).log) for store in self.stores)
            self.patches.close()
            shutil.rmtree(self.folder)


History.TestCase.settings = settings(max_examples=4, stateful_step_count=10)
TestHistory = History.TestCase
