"""`mad view`, driven by its keys and read off its screen."""

import asyncio
import os
import pty
import shlex
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import wraps

import pytest

from mad_store import Store
from mad_store.viewer import viewer
from tests.debates import ACTIVE, HOSTILE, record

THOUGHT = "hmm " * 300 + "needle " + "hmm " * 9


class Reader:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return " ".join(" ".join(self.lines).split())

    async def sees(self, text, *keys):
        """Press keys, and wait for a text."""
        await self.pilot.press(*keys)
        for _ in range(2_000):
            if text in self.text and "working" not in self.text:
                await self.pilot.pause()
                return self.text
            await asyncio.sleep(0.01)
        raise AssertionError("\n".join([f"no {text!r} in:", *self.lines]))

    async def chooses(self, key, value, text):
        await self.sees("Enter applies", key)
        self.app.screen.query_one("Input").value = value
        return await self.sees(text, "enter")

    async def command(self):
        await self.sees("clipboard", "c")
        await self.pilot.press("escape")
        return shlex.split(self.app.clipboard)[1:]


@asynccontextmanager
async def reading(store, *runs, width=80, **options):
    async with viewer(store, *runs, **options).run_test(size=(width, 24)) as pilot:
        yield Reader(pilot)


def driven(test):
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("viewer") / "study.mad")
    asked = {
        "completion": f"<think>{THOUGHT}</think>Swayed. Answer: 3",
        "messages": [{"role": "user", "content": "Again!"}],
    }
    debate = {"won": [[1, 2, 2], [1, 1, 2]], "lost": [[1, 1, 1], [asked, 3, 1]], "easy": [[1] * 3] * 2}
    record(store, "debate", debate)
    record(store, "control", {"won": [[2] * 6], "lost": [[1] * 6], "easy": [[2] * 6]}, protocol="sample")
    return store


@driven
async def test_from_the_runs_to_a_transcript_and_back(study, mad):
    async with reading(study) as reader:
        await reader.sees("> control 33.3% 3 6×1 sample sums m debate 66.7% 3 3×2")
        await reader.sees("> won 1 1 ✓ ✓✗✗ ✓✓✗ What is won? lost 1 3 ✗ ✓✓✓ ✗✗✓", "down", "enter")
        await reader.sees("round 2 3 ✗↓ 3 ✗↓ 1 ✓ 3 ✗", "j")
        await reader.sees("2 of 3 debate ━━ problem lost · gold 1", "enter")
        text = await reader.sees("more words of reasoning; t shows them", *["]"] * 5)
        assert "needle" not in text
        assert "round 2 · seat 0" in await reader.sees("> user: > Again!", "p")
        await reader.sees("needle", "t", "pagedown")
        command = await reader.command()
        assert command == ["show", "debate", "lost", "--full", "--prompts", "--store", str(study.path)]
        await reader.sees("3 of 3 debate ━━ problem easy", "right", "right")
        await reader.sees("> easy", "escape")
        await reader.sees("> debate", "escape", "escape")
    assert "needle" in mad(*command).out


@driven
async def test_another_rule_or_round_changes_the_numbers(study, mad):
    async with reading(study, "debate") as reader:
        await reader.sees("> debate 66.7%")
        await reader.sees("> debate 33.3%", "r", "down", "down", "down", "enter")
        voting = await reader.command()
        await reader.sees("> won 1 – ✓✗✗", "enter")
        await reader.chooses("r", "", "> won 1 1 ✓")
        await reader.chooses("R", "1", "--round 1 problem gold vote by round question > won 1 2 ✗")
        text = await reader.chooses("R", "7", "Error: There is no round 7")
        assert "--round 1" in text
        await reader.chooses("R", "x", "round needs a whole number")
        await reader.chooses("o", "wrong", "--only wrong")
        listing = await reader.command()
    assert mad(*voting, "--format", "json").rows[0]["accuracy"] == pytest.approx(1 / 3)
    assert {row["problem"] for row in mad(*listing, "--format", "json").rows} == {"won"}


@driven
async def test_filters_and_search_narrow_the_problems(study, mad):
    async with reading(study, width=160) as reader:
        await reader.sees("control")
        assert "control" not in await reader.chooses("/", "bat", "> debate")
        await reader.sees("> won", "enter")
        assert "easy" not in await reader.chooses("o", "harmful", "> lost")
        await reader.chooses("o", "ties", "Nothing to list")
        await reader.sees("Nothing to list", "enter")
        await reader.chooses("o", "", "easy")
        await reader.chooses("w", "problem = 'easy'", "of 1 problem by plurality")
        assert "lost" not in await reader.chooses("w", "nonsense(", "Error")
        await reader.chooses("w", "", "lost")
        assert "easy" not in await reader.chooses("/", "NEEDLE", "> lost")
        await reader.sees("hmm needle hmm", "enter")  # Unfolded, and scrolled to.
        assert "needle" not in await reader.sees("━━ problem lost", "home")
        await reader.sees("needle", "n")
        command = await reader.command()
    assert "needle" in mad(*command).out


@driven
async def test_two_marked_runs_are_diffed(study, mad):
    async with reading(study) as reader:
        await reader.sees("control")
        await reader.sees("Mark the baseline", "d")
        await reader.sees("A control 33.3%", "space", "down", "space")
        text = await reader.sees("3 paired problems: 2 fixed, 1 broken", "d")
        assert "B − A = +33.3 points" in text
        await reader.sees("seats 3–5 1 ✓ 1 ✓ 1 ✓ │ round 2 3 ✗↓ 3 ✗↓ 1 ✓", "end")
        await reader.sees("protocol sample → debate", "s")
        await reader.sees("A and B share 3 turns", "escape", "enter")
        assert "A and B part here" in reader.text
        one = await reader.command()
        await reader.sees("3 paired", "escape")
        await reader.chooses("B", "1", "1 fixed, 0 broken")
        both = await reader.command()
    assert "A and B part here" in mad(*one).out
    assert mad(*both, "--format", "json").rows[0]["fixed"] == 1


@driven
async def test_another_parser_and_labels_are_a_key_away(store, tmp_path):
    (file := tmp_path / "t.csv").write_text(
        "problem,agent,round,completion,gold,answer,reward\n"
        "p,0,1,Answer: 1,1,7,0.25\np,1,1,Answer: 1,1,7,0.5\n"
    )
    store.import_(file)
    async with reading(store) as reader:
        await reader.sees("> t 100.0%")
        await reader.sees("> t 0.0%", "P", "down", "enter")
        await reader.sees("> p 1 7 ✗", "enter")
        assert "reward" not in await reader.sees("answer 7 ✗", "enter")
        await reader.sees("answer 7 ✗ reward: 0.25", "l")


@driven
async def test_a_judge_is_marked_apart_from_the_ballots_and_an_essay_has_no_marks(store):
    with store.record("r", models=["m"] * 3, roles=["debater", "debater", "judge"]) as recorder:
        for problem, known in (("sum", {"gold": "1"}), ("essay", {"reference": "She."})):
            recorder.problem(problem, question=f"The {problem}?", **known)
            for agent, answer in enumerate((1, 2, 1)):
                recorder.turn(problem, agent, 1, f"Answer: {answer}")
            recorder.end(problem)
    async with reading(store) as reader:
        await reader.sees("> r")
        await reader.sees("> sum 1 1 ✓ ✓✗[✓] The sum? essay The essay?", "enter")


@driven
async def test_it_follows_a_run_that_is_being_written(store, monkeypatch):
    monkeypatch.setattr("mad_store.viewer.screen.FOLLOW_SECONDS", 0.2)
    with Store(store.path).record("live", models=["m"], protocol="solo") as recorder:

        def write(problem):
            recorder.problem(problem, question=f"What is {problem}?", gold="1")
            recorder.turn(problem, 0, 1, "Answer: 1")
            recorder.flush()

        write("first")
        async with reading(store) as reader:
            await reader.sees("> live 100.0% 1 live")
            await reader.sees("> first", "enter")
            await reader.sees("following", "f")
            write("second")
            assert "> first" in await reader.sees("second 1 1 ✓")
            await reader.sees("> live 100.0% 2 live", "escape")


@driven
async def test_hostile_text_is_shown_and_not_obeyed(store, mad, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    said = f"[@click=app.quit]link[/] {HOSTILE}"
    record(store, HOSTILE, {HOSTILE: [[said]]}, models=[HOSTILE], task=HOSTILE, tags={"k": HOSTILE})
    async with reading(store, width=160) as reader:
        for keys in ((), ("enter",), ("enter",), ("c",)):
            text = await reader.sees("[bold red]x[/] \\x1b]0;title", *keys)
            assert not set(text) & set(ACTIVE)
        assert "[@click=app.quit]link[/]" in await reader.sees("1 of 1", "escape")
    echoed = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {reader.app.clipboard}"], text=True)
    assert echoed.split("\n")[:4] == ["mad", "show", HOSTILE, HOSTILE]


@driven
async def test_each_screen_lists_its_own_keys(study):
    async with reading(study) as reader:
        await reader.sees("control")
        assert "unfold" not in await reader.sees("Space mark this run as A", "?")
        await reader.sees("> won", "escape", "enter")
        assert "for B alone" not in await reader.sees("o keep the problems with one outcome", "?")
        await reader.sees("1 of 3", "escape", "enter")
        await reader.sees("t unfold reasoning", "?")


def test_it_needs_a_terminal(mad):
    result = mad("view")
    assert (result.code, result.out) == (2, "")
    assert "ssh -t" in result.err


def test_it_does_not_draw_into_a_redirected_stderr():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "mad_store", "view"]
    result = subprocess.run(command, stdin=theirs, stdout=theirs, stderr=subprocess.PIPE, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert b"nothing redirected" in result.stderr


def test_in_a_terminal_it_prints_the_commands_asked_for_when_it_quits(study):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "mad_store", "view", "debate", "--rule", "majority"]
    environment = os.environ | {"MAD_STORE": str(study.path), "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        for awaited, key in (
            (b"66.7%", b"c"),
            (b"clipboard", b"q"),
            (b"mad vote debate --rule majority\r\n", b""),
        ):
            seen = b""
            while awaited not in seen:
                seen += os.read(ours, 2**16)
            os.write(ours, key)
    os.close(ours)
    assert process.returncode == 0
