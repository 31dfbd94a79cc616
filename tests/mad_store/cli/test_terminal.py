"""Paging and completion, which need a terminal and a shell's environment."""

import os
import pty
import subprocess
import sys

import pytest

from tests.debates import record


def on_a_terminal(lines, pager):
    script = f"from mad_store.display.terminal import page; page(map(str, range({lines})))"
    ours, theirs = pty.openpty()
    try:
        environment = os.environ | {"PAGER": pager, "LINES": "24"}
        subprocess.run(
            [sys.executable, "-c", script], stdin=theirs, stdout=theirs, env=environment, check=True
        )
        return os.read(ours, 4096).decode().split()
    finally:
        os.close(ours)
        os.close(theirs)


def test_only_long_output_pages():
    assert on_a_terminal(3, "wc -l") == ["0", "1", "2"]
    assert on_a_terminal(500, "wc -l") == ["500"]


def test_leaving_the_pager_ends_the_command():
    assert on_a_terminal(10**12, "head -2") == ["0", "1"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mad sh", ["show"]),
        ("mad show gsm", ["gsm-a", "gsm-b"]),
        ("mad diff gsm-a m", ["mmlu"]),
        ("mad runs m", ["mmlu"]),
    ],
)
def test_the_shell_completes_commands_and_runs(store, mad, monkeypatch, line, expected):
    for run in ("gsm-a", "gsm-b", "mmlu"):
        record(store, run, {"p": [[1]]})
    for name, value in {
        "_MAD_COMPLETE": "complete_bash",
        "COMP_WORDS": line,
        "COMP_CWORD": line.count(" "),
    }.items():
        monkeypatch.setenv(name, str(value))
    assert mad().out.split() == expected


@pytest.mark.parametrize(
    ("sent", "code", "said"),
    [(b"", 0, "runs: a row per run"), (b"select 6 * 7 as n", 0, "42"), (b"select '\xff'", 2, "not UTF-8")],
)
def test_sql_waits_for_a_slow_pipe_and_says_so(store, sent, code, said):
    record(store, "r", {"p": [[1]]})
    command = [sys.executable, "-m", "mad_store", "sql", "--store", store.path]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        assert b"Waiting for a query" in process.stderr.readline()
        output = b"".join(process.communicate(sent)).decode()
    assert process.returncode == code
    assert said in output
