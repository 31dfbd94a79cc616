"""Every layout. To add a benchmark, copy one of the small files beside this one and list it here."""

from mad_store.generators.tasks.answer_keys import ARC, COMMONSENSEQA
from mad_store.generators.tasks.aqua import AQUA_RAT
from mad_store.generators.tasks.bbh import BBH
from mad_store.generators.tasks.biography import BIOGRAPHY
from mad_store.generators.tasks.competition import AIME, MATH_500
from mad_store.generators.tasks.gpqa import GPQA_DIAMOND
from mad_store.generators.tasks.gsm import GSM8K, GSM_SYMBOLIC
from mad_store.generators.tasks.mmlu import MMLU
from mad_store.generators.tasks.mmlu_pro import MMLU_PRO
from mad_store.generators.tasks.strategyqa import STRATEGYQA
from mad_store.generators.tasks.supergpqa import SUPERGPQA

# A file has the first layout that fits it, so the more particular come first.
BENCHMARKS = (
    GSM_SYMBOLIC,
    GSM8K,
    MMLU_PRO,
    MMLU,
    ARC,
    COMMONSENSEQA,
    GPQA_DIAMOND,
    SUPERGPQA,
    AQUA_RAT,
    MATH_500,
    AIME,
    STRATEGYQA,
    BBH,
    BIOGRAPHY,
)

ALIASES = {"csqa": "commonsenseqa", "aqua": "aqua-rat", "gpqa": "gpqa-diamond"}
ALIASES |= {"aime24": "aime", "aime2024": "aime", "arcchallenge": "arc", "bigbenchhard": "bbh"}
