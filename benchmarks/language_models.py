"""Two models of the `transformers` package, unmodified: results, the share of operations captured, and speed.

    python benchmarks/language_models.py [encoder] [decoder]

It downloads distilbert-base-uncased and distilgpt2 from Hugging Face.
"""

import argparse
import statistics
import sys
import time

import torch
import transformers

import bytelift
from tensors import agrees, timed

TEXT = "The quick brown fox jumps over the lazy dog, and then it"
WARM_UP_CALLS, ROUNDS, NEW_TOKENS = 4, 7, 16


def encoder():
    name = "distilbert/distilbert-base-uncased"
    model, inputs = transformers.AutoModel.from_pretrained(name), tokens(name)
    return lambda: model(**inputs).last_hidden_state


def decoder():
    name = "distilbert/distilgpt2"
    model, inputs = transformers.AutoModelForCausalLM.from_pretrained(name), tokens(name)
    return lambda: model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=0)


def tokens(name):
    return dict(transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt"))


def operators_outside_graphs(call):
    """How many of PyTorch's operators the program's own Python code calls directly.

    The profiler sees both kinds of event. Operators that one of bytelift's graphs runs are not counted.
    """
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], with_stack=True) as profile:
        call()
    count = 0
    for event in profile.events():
        callers, parent = [], event.cpu_parent
        while parent:
            callers.append(parent.name)
            parent = parent.cpu_parent
        is_nested = any(name.startswith("aten::") or "<bytelift graph>" in name for name in callers)
        count += event.name.startswith("aten::") and not is_nested
    return count


def main():
    models = {"encoder": encoder, "decoder": decoder}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(models))
    parser.add_argument("--explain", action="store_true")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    for name in options.names:
        plain = models[name]()
        jitted, expected, start = bytelift.jit(plain), plain(), time.perf_counter()
        if not all(agrees(expected, jitted()) for _ in range(WARM_UP_CALLS)):
            sys.exit(f"{name}: the results differ")
        warm_up = time.perf_counter() - start
        pairs = [(timed(plain), timed(jitted)) for _ in range(ROUNDS)]
        eager, lifted = map(statistics.median, zip(*pairs, strict=True))
        total, left = operators_outside_graphs(plain), operators_outside_graphs(jitted)
        print(
            f"{name}: {total} operations, {1 - left / total:.1%} captured; eager {eager * 1e3:.1f} ms,",
            f"bytelift {lifted * 1e3:.1f} ms, {eager / lifted:.2f}x;",
            f"the first {WARM_UP_CALLS} calls took {warm_up:.1f} s",
        )
        if options.explain:
            print(bytelift.explain(jitted))


if __name__ == "__main__":
    main()
