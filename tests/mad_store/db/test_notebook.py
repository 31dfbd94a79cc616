import ibis
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.debates import HOSTILE, record


@pytest.fixture
def shown(tmp_path):
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    yield lambda value: shell.display_formatter.format(value)[0]
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_a_stores_tables_show_rows_and_others_do_not(shown, store):
    record(store, "first", {"p": [[HOSTILE, *[1] * 40]]})
    assert "plurality" in shown(store.vote())["text/plain"]
    turns = shown(store.turns.order_by("agent").select("run", "completion"))
    assert "<td>first</td>" in turns["text/html"]
    assert "The first 30 rows" in turns["text/plain"]
    assert "<script>" not in turns["text/html"]
    assert "\x1b" not in turns["text/plain"]
    assert not ibis.options.interactive
    other = ibis.table({"unbound_column": "int"}, name="t")
    assert shown(other) == other._repr_mimebundle_(include=None, exclude=None)
    assert "UnboundTable" in shown(other)["text/plain"]
