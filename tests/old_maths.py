"""The problems of `stores/maths.mad`, which release 0.2.0 recorded as the run `old` with `record`."""

# A gold, a right answer and a wrong one.
PROBLEMS = {
    "third": (r"\frac{1}{3}", r"\dfrac{2}{6}", r"\frac{1}{4}"),
    "tiny": (r"\frac{1}{128}", r"2^{-7}", r"\frac{1}{129}"),
    "angle": (r"36^\circ", "36", "54"),
    "named": ("x=5", "5", "5!"),
    "power": ("2^{n+1}", "2^{n+1}", "2^{n}+1"),
    "root": (r"\frac{\sqrt{21}}{5}", r"\dfrac{\sqrt{21}}{5}", r"\frac{\sqrt{2}}{15}"),
    "truth": ("True", "Yes", "No"),
}


def record(store, name, *, turns=True):
    with store.record(name, protocol="sample", models=["m"] * 3, rounds=1) as run:
        for problem, (gold, right, wrong) in PROBLEMS.items():
            run.problem(problem, question=f"What is the {problem}?", gold=gold)
            for agent, answer in enumerate((wrong, right, right) if turns else ()):
                run.turn(problem, agent, 1, rf"So it is $\boxed{{{answer}}}$.")
