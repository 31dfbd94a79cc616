import re

import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.stats.proportion import proportion_confint

from mad_store import Store
from mad_store.report import conditions, fonts, plots, series
from mad_store.report.figures import KINDS, draw
from mad_store.report.runs import gathered
from tests.debates import record
from tests.mad_store.report.pages import Page, answers


def panels(store):
    runs = gathered(store, store.runs().to_pyarrow().to_pylist(maps_as_pydicts="strict"), None, None)
    conditions.label(runs)
    return list(series.panels(store, runs, [], None, {}))


def drawn(panel):
    axes = Figure().subplots()
    KINDS[panel.kind].draw(axes, panel.rows)
    return axes


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("report") / "study.mad")
    record(store, "debate", answers(2), context=4096, tokens=20)
    record(store, "narrow", answers(1), context=1024)
    record(store, "sample", answers(4, 6, 1), protocol="sample")
    for rung in (0, 10):
        record(
            store, f"rung{rung}", answers(1 + rung // 5), personas=["a", "b", str(rung)], tags={"rung": rung}
        )
    record(store, "strong", answers(3, 1, 1), protocol="solo", models=["big"])
    record(store, "weak", answers(0, 1, 1), protocol="solo", models=["small"])
    record(store, "order", answers(2), protocol="sequential", models=["small", "big", "small"])
    return store


@pytest.fixture(scope="module")
def first(study):
    """The largest panel of each kind."""
    return {panel.kind: panel for panel in sorted(panels(study), key=lambda panel: len(panel.rows))}


def test_every_kind_is_on_one_self_contained_page(study, tmp_path, monkeypatch):
    monkeypatch.setattr("mad_store.report.evidence.PAIRS", 0)
    page = Page(study.report(output=tmp_path / "new" / "r.html", figures=tmp_path, figure_format="svg"))
    files = list(tmp_path.glob("*.svg"))
    assert {file.stem.split("-")[0] for file in files} == set(KINDS)
    assert page.tags.count("svg") == len(files)
    assert "W-S-W (3 eligible)" in page.text
    ids = [value for name, value in page.attributes if name == "id"]
    links = [value for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    links += re.findall(r"url\((.*?)\)", " ".join(value or "" for _, value in page.attributes))
    assert set(links) <= {f"#{name}" for name in ids}
    assert not {"script", "link", "img"} & set(page.tags)


def test_plots_get_the_right_numbers(first):
    assert drawn(first["window"]).lines[0].get_xydata().tolist() == [[1024, 0.25], [4096, 0.5]]
    assert drawn(first["ladder"]).lines[0].get_xydata().tolist() == [[0, 0.25], [10, 0.75]]
    # The sides differ on three problems, and the debate ends on the strong side's answer in two.
    assert list(drawn(first["influence"]).lines[0].get_xdata()) == [pytest.approx(2 / 3)]


def test_a_debate_is_tied_to_the_samples_that_it_should_beat(first):
    ties = [
        line.get_xydata().tolist() for line in drawn(first["budget"]).lines if line.get_linestyle() == ":"
    ]
    assert [[240, 0.5], [120, 1]] in ties


def test_no_axis_passes_100_percent(first):
    assert drawn(first["accuracy"]).get_xlim()[1] == 1
    assert drawn(first["budget"]).get_ylim()[1] == drawn(first["unanimity"]).get_ylim()[1] == 1


def test_a_panel_holds_only_what_shares_teams_and_problems(store):
    for model in "ab":
        record(store, f"{model}-solo", answers(1, 1, 1), protocol="solo", models=[model])
        record(store, f"{model}-sample", answers(2, 2, 1), protocol="sample", models=[model] * 2)
    record(store, "big-solo", answers(4, 1, 1), protocol="solo", models=["big"])
    record(store, "c-solo", answers(2, 1, 1, 2), protocol="solo", models=["c"])
    record(store, "c-sample", answers(0, 2, 1, 2), protocol="sample", models=["c"] * 2)
    assert {
        panel.caption: sorted(panel.rows["run"]) for panel in panels(store) if panel.kind == "accuracy"
    } == {
        "sums · 2 teams · 4 problems": ["a-sample", "a-solo", "b-sample", "b-solo"],
        "sums · c · 2 problems": ["c-sample", "c-solo"],
    }


def test_the_wilson_interval_counts_only_problems_with_a_gold(store):
    with store.record("half", models=["m"], protocol="solo") as recorder:
        for n in range(20):
            recorder.problem(str(n), question=f"What is {n}?", gold="1" if n < 10 else None)
            recorder.turn(str(n), 0, 1, f"Answer: {1 if n < 8 else 2}")
    [panel] = panels(store)
    assert list(drawn(panel).lines[0].get_xdata()) == pytest.approx(
        proportion_confint(8, 10, method="wilson")
    )


def lines(*names):
    return pd.DataFrame({"line": names, "team_key": "m", "round": 1, "accuracy": 0.5})


def test_every_line_has_a_name_and_a_look_of_its_own():
    names = [f"arm {n:02}" for n in range(14)]
    plots.rounds(axes := Figure().subplots(), lines(*names))
    assert [text.get_text() for text in axes.get_legend().texts] == names
    assert len({(line.get_color(), line.get_marker()) for line in axes.lines}) == 14


def test_a_saved_figure_draws_or_spells_each_character(caplog):
    private = "\U0010fffd"
    assert fonts.covering(["é ж"]) == (["DejaVu Sans"], set())
    families, lacking = fonts.covering(
        [f"𝓐 {private}"]
    )  # Of matplotlib's own fonts, only STIX has script letters.
    assert (len(families), lacking) == (2, {private})
    assert fonts.spelt(f"a{private}", lacking) == "a[U+10FFFD]"
    [figure] = draw([series.Panel("rounds", "t", "", lines(f"𝓐{private}"))], "pdf")
    assert figure.saved["pdf"].startswith(b"%PDF")
    assert b"LastResort" not in figure.saved["pdf"]
    assert "spell their code points" in caplog.text


def test_what_cannot_be_drawn_is_explained(store, caplog):
    record(store, "order", answers(2), protocol="sequential", models=["a", "b", "a"])
    assert "influence" not in {panel.kind for panel in panels(store)}
    assert "The plot of influence is left out" in caplog.text
