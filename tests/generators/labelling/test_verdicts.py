import pytest

from mad_store.generators.labelling.verdicts import read_essay, read_label


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Verdict: supported", "supported"),
        ("It looks supported at first, but the year differs.\n**Verdict: CONTRADICTED**", "contradicted"),
        ('{"verdict": "unverifiable"}', "unverifiable"),
        ("Unsupported.", "unverifiable"),
        ("The claim is not supported.", "unverifiable"),
        ("Verdict: NOT_SUPPORTED", "unverifiable"),
        ("It is **not** directly **supported** by the source.", "unverifiable"),
        ("This isn’t supported.", "unverifiable"),
        ("That cannot be supported.", "unverifiable"),
        ("It is not\nsupported.", "unverifiable"),
        ("It is neither supported nor contradicted.", "unverifiable"),
        ("It is not supported or contradicted.", "unverifiable"),
        ("It is not contradicted or supported.", "unverifiable"),
        ("Not verifiable.", "unverifiable"),
        ("Verdict: un-supported", "unverifiable"),
        ("It is not contradicted by the source, nor is it supported.", "unverifiable"),
        ("It can't be said to be supported.", "unverifiable"),
        ("Born in Lebanon - supported", "supported"),
        ("He was the Governor\nsupported", "supported"),
        ("He met Jonathan\nsupported", "supported"),
        ("He did not - contradicted", "contradicted"),
        ("Supported, and not contradicted.", "supported"),
        ("Contradicted rather than supported.", "contradicted"),
        ("It is not only supported but stated outright.", "supported"),
        ("Not supported at first sight. Verdict: supported", "supported"),
        ("Is it wrong? It is not\n\nSupported", "supported"),
        ("Verdict: supported (of supported, contradicted, or unverifiable)", "supported"),
        ("Verdict: supported/contradicted/unverifiable", None),
        ("Either supported or contradicted.", None),
        ("It is uncontradicted and verifiable.", None),
        ("<think>supported?</think>Contradicted", "contradicted"),
        ("<think>Verdict: supported</think>I cannot say.", None),
        ("<think>Verdict: supported", None),
        ('Contradicted: the source denies that "She supported the war".', "contradicted"),
        ("", None),
    ],
)
def test_the_last_label_stated_wins(text, label):
    assert read_label(text, "She supported the war.", cut_off=False) == label
    assert read_label(text, "She supported the war.", cut_off=True) is None


@pytest.mark.parametrize(
    ("text", "claims", "refused"),
    [
        ("I'm sorry, but I don't have information about Ada. Could you tell me more?", 0, True),
        ("- I do not know who this is.", 0, True),
        ("There is no reliable information about Ada Byron.", 0, True),
        ("I don't have all the dates, but:\n- Born in London\n- Wrote programs", 2, False),
        ("I don't know her birthday. She lived in London. She wrote programs. She died young.", 4, False),
        (
            "I don't know Ada. If you can provide these, I will try:\n- **Field**: what\n- Place\n- Era",
            0,
            True,
        ),
        ("I do not have enough information.\n\n- Please provide more context.", 0, True),
        ("I don't know much, so please tell me of errors.\n- Born in London\n- Wrote programs", 2, False),
        ('- Wrote "I Have No Mouth"\n- Born in 1934', 2, False),
        ("<think>I don't know her.</think>- Born in London", 1, False),
        ("<think>- Born in London", 0, False),
        ("", 0, False),
    ],
)
def test_a_refusal_has_no_claims(text, claims, refused):
    _, found, declined = read_essay(text)
    assert (len(found), declined) == (claims, refused)
