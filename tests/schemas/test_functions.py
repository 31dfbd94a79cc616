import pytest

from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import load_function, resolve


def test_an_edit_is_seen_at_once_and_neighbours_can_be_imported(tmp_path):
    (tmp_path / "neighbour_of_json.py").write_text("BASE = 10")
    for step in (1, 2):
        (tmp_path / "json.py").write_text(
            f"from neighbour_of_json import BASE\ndef f(): return BASE + {step}"
        )
        assert load_function(f"{tmp_path / 'json.py'}:f")() == 10 + step


@pytest.mark.parametrize(
    ("source", "suffix", "cause"),
    [
        ("", "", "FILE.py:NAME"),
        ("", "x:f", "no such file"),
        ("def read(): pass", ":red", 'no function "red". It defines: read'),
        ("def f(:", ":f", "SyntaxError"),
        ("\n1 / 0", ":f", r"ZeroDivisionError.*line 2"),
        ("raise SystemExit(0)", ":f", "SystemExit"),
    ],
)
def test_errors_name_the_cause(source, suffix, cause, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(MadError, match=cause):
        load_function(f"{tmp_path / 'mine.py'}{suffix}")


def scaled(value, by=2, *, unit="m"):
    return value * by, unit


def needy(value, share):
    return share


BUILT_IN = {"scaled-up": scaled, "needy": needy}


@pytest.mark.parametrize(
    ("spec", "label", "result"),
    [
        ("scaled-up", "scaled-up", (6, "m")),
        (" Scaled_Up() ", "scaled-up", (6, "m")),
        ("scaled-up(0.5)", "scaled-up(0.5)", (1.5, "m")),
        ("scaled-up(unit=km,by=4)", "scaled-up(unit=km, by=4)", (12, "km")),
        ("scaled-up(unit='a, b:c')", "scaled-up(unit='a, b:c')", (6, "a, b:c")),
        ("needy(prm-score)", "needy(prm-score)", "prm-score"),
        ("needy(my label)", "needy('my label')", "my label"),
        ("needy(2/3)", "needy(2/3)", "2/3"),
        ("needy('3')", "needy('3')", "3"),
        ("needy(share=false)", "needy(share=False)", False),
        (scaled, "scaled-up", (6, "m")),
    ],
)
def test_a_built_in_function_takes_its_arguments(spec, label, result):
    found = resolve(spec, BUILT_IN, "rule")
    assert (found.label, found(3), found.built_in) == (label, result, True)
    assert resolve(found.label, BUILT_IN, "rule") == found


def test_a_function_in_a_file_takes_arguments_and_its_failure_names_the_line(tmp_path):
    file = tmp_path / "a (copy).py"
    file.write_text("def share(value, of=1):\n    return value / of\n")
    found = resolve(f"{file}:share(of=4)", BUILT_IN, "rule")
    assert (found.label, found(2), found.built_in) == ("share(of=4)", 0.5, False)
    with pytest.raises(ZeroDivisionError) as raised:
        resolve(f"{file}:share(0)", {}, "rule")(1)
    assert found.failure(raised.value) == "ZeroDivisionError: division by zero (a (copy).py, line 2)"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("scald", 'no rule "scald". Use one of: scaled-up, needy; or FILE.py:FUNCTION'),
        ("needy(1", "no rule"),
        ("needy", r"Write it as needy\(SHARE\)"),
        ("scaled-up(size=1)", r"'size'. Write it as scaled-up\(by=2, unit=m\)"),
        ("scaled-up(by=1, by=2)", "twice"),
    ],
)
def test_a_wrong_name_or_argument_says_what_would_do(spec, message):
    with pytest.raises(MadError, match=message):
        resolve(spec, BUILT_IN, "rule")
