"""The built-in protocols. To add one, copy a file and list it here."""

from collections.abc import Callable

from mad_store.generators.protocols.methods.adversary import adversary
from mad_store.generators.protocols.methods.benchform import benchform
from mad_store.generators.protocols.methods.debate import anonymised, debate
from mad_store.generators.protocols.methods.debate_or_vote import debate_or_vote
from mad_store.generators.protocols.methods.dmad import dmad
from mad_store.generators.protocols.methods.exchange_of_thought import exchange_of_thought
from mad_store.generators.protocols.methods.khan import khan
from mad_store.generators.protocols.methods.liang import liang
from mad_store.generators.protocols.methods.mixture_of_agents import mixture_of_agents
from mad_store.generators.protocols.methods.reconcile import reconcile
from mad_store.generators.protocols.methods.sample import sample
from mad_store.generators.protocols.methods.sequential import sequential
from mad_store.generators.protocols.methods.solo import solo
from mad_store.generators.protocols.methods.summarised import summarised
from mad_store.generators.protocols.methods.tool_use import tool_use
from mad_store.generators.protocols.table import Turns

PROTOCOLS: dict[str, Callable[..., Turns]] = {
    "debate": debate,
    "sequential": sequential,
    "sample": sample,
    "solo": solo,
    "debate-or-vote": debate_or_vote,
    "exchange-of-thought": exchange_of_thought,
    "liang": liang,
    "reconcile": reconcile,
    "khan": khan,
    "mixture-of-agents": mixture_of_agents,
    "summarised": summarised,
    "dmad": dmad,
    "benchform": benchform,
    "adversary": adversary,
    "anonymised": anonymised,
    "tool-use": tool_use,
}
