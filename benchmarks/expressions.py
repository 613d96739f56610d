"""Our evaluator against RDataFrame and TTree::Draw, on generated expressions.

python benchmarks/expressions.py --peer ENVIRONMENT --data FOLDER [--expressions 600]
"""

import json
import random
from collections import Counter

import numpy as np
from harness import Bench, timed

from coffea_tistos import InputError, toys
from coffea_tistos.counts import Columns

ROWS = 60
NUMBERS = "x y single count signed bits mask wide yes no 0 1 2 3 7 0.5 0.3 0.3f 1e1 2. 0x6 010 true"
WHOLE = "count signed bits mask wide yes 1 2 4 0x6"
ARITHMETIC = (
    "{} + {}", "{} - {}", "{} * {}", "{} / {}", "-{}", "abs({})", "fabs({})", "sqrt({})",
    "TMath::Abs({})", "TMath::Max({}, {})", "pow({}, 2)", "exp({})", "log({})", "atan2({}, {})",
    "TMath::Floor({})", "{} ? {} : {}",
)  # fmt: skip
LOGIC = "{} < {}", "{} >= {}", "{} == {}", "{} != {}", "{} && {}", "{} || {}", "!{}"
BITS = "{} & {}", "{} | {}", "{} % {}", "{} << 2", "{} >> 1", "~{}"


def sample():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 2, (2, ROWS))
    bits, mask, count = rng.integers(0, 8, (3, ROWS), np.int32)
    yes, no = rng.random((2, ROWS)) < 0.5
    single = rng.choice(np.float32([0.3, 0.5, -1.25, 0]), ROWS)
    signed, wide = rng.choice(np.int32([-511, -2, -1, 0, 1, 511]), ROWS), bits + np.int64(2**40)
    return {"x": x, "y": y, "single": single, "count": count + 1, "signed": signed} | {
        "bits": bits, "mask": mask, "wide": wide, "yes": yes, "no": no
    }  # fmt: skip


def generated(rng, depth, whole=False):
    if depth == 0:
        return rng.choice((WHOLE if whole else NUMBERS).split())
    form = rng.choice(BITS if whole else (*ARITHMETIC, *LOGIC, *LOGIC, *BITS))
    parts = (generated(rng, rng.randrange(depth), form in BITS) for _ in range(form.count("{}")))
    # A divisor of 0 would end the process that runs ROOT.
    text = form.replace("% {}", "% count").replace("/ {}", "/ (count)").format(*parts)
    return f"({text})" if rng.random() < 0.7 else text


def verdict(text, events, frame, drawn):
    def equal(first, second):
        return np.allclose(first, second, rtol=1e-5, atol=1e-6, equal_nan=True)

    if frame is None or drawn is None or len(drawn) != ROWS:
        return "ROOT refuses in one way or both"
    if not equal(frame, drawn):
        return "ROOT's two ways differ"
    try:
        return "all agree" if equal(Columns(events).values(text), frame) else "WE DIFFER"
    except InputError:
        return "we refuse"


def main():
    bench = Bench(__doc__, expressions=600, seed=1)
    rng, events = random.Random(bench.options.seed), sample()
    texts = sorted(
        {generated(rng, rng.choice([1, 2, 3])) for _ in range(bench.options.expressions)}
    )
    toys.write_tree(tree := bench.folder / "expressions.root", events)
    (asked := bench.folder / "expressions.json").write_text(json.dumps(texts))
    timed(*bench.peer_script("evaluate", tree, asked))
    answers = zip(texts, json.loads(asked.read_text()), strict=True)
    verdicts = {text: verdict(text, events, *own) for text, own in answers}
    for name, n in Counter(verdicts.values()).most_common():
        examples = sorted((text for text in texts if verdicts[text] == name), key=len)
        print(f"{n:5} {name}", *examples[: 25 * (name != "all agree")], sep="\n        ")


if __name__ == "__main__":
    main()
