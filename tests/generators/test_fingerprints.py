from functools import partial

import pytest

from mad_store.generators import answers
from mad_store.generators.fingerprints import fingerprint
from mad_store.schemas.functions import load_function

CODE = "SIZE = 2\ndef cut(text):\n    return text[:SIZE]\ndef own(text):\n    return cut(text)\n"


@pytest.mark.parametrize(
    ("code", "same"),
    [
        (f"# A comment.\ndef other():\n    pass\n{CODE}", True),
        (CODE.replace("2", "3"), False),
        (CODE.replace(":SIZE", "SIZE:"), False),
    ],
)
def test_what_a_function_uses_counts_and_nothing_else(tmp_path, code, same):
    def names(text):
        (path := tmp_path / "mine.py").write_text(text)
        return fingerprint(load_function(f"{path}:own")), answers.declare(f"{path}:own")

    assert [a == b for a, b in zip(names(CODE), names(code), strict=True)] == [same, same]


def enclosing(value):
    return lambda text: value


@pytest.mark.parametrize("make", [enclosing, lambda value: partial(max, value)])
def test_a_list_counts_unless_it_may_be_a_cache(make):
    assert fingerprint(make("a")) != fingerprint(make("b"))
    assert fingerprint(make(["a"])) == fingerprint(make(["b"]))
    assert fingerprint(make(["a"]), caches=False) != fingerprint(make(["b"]), caches=False)


def test_an_enclosed_helper_counts():
    assert fingerprint(enclosing(enclosing(1))) != fingerprint(enclosing(enclosing(2)))


def test_a_protocol_s_prompt_counts_wherever_it_was_read(tmp_path):
    (code := tmp_path / "mine.py").write_text(
        f"import pathlib\nASK = pathlib.Path({str(tmp_path / 'ask.txt')!r}).read_text()\n"
        "def words():\n    return ASK\ndef own(table):\n    yield words()\n"
    )

    def digest(prompt):
        (tmp_path / "ask.txt").write_text(prompt)
        return fingerprint(load_function(f"{code}:own"), caches=False)

    assert digest("Be bold.") == digest("Be bold.") != digest("Be careful.")
