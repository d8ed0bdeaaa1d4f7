"""Splits text into words, then finds the commonest words and pairs of words."""

import random

STOP_WORDS = {"a", "an", "at", "in", "is", "it", "on", "to"}


def tokenize(line):
    words, start = [], None
    for position, char in enumerate(line):
        if char.isalpha():
            if start is None:
                start = position
        elif start is not None:
            words.append(line[start:position].lower())
            start = None
    if start is not None:
        words.append(line[start:].lower())
    return words


def most_common(counts, n):
    return sorted(counts.items(), key=lambda item: -item[1])[:n]


def main(text):
    counts, pairs = {}, {}
    for line in text.splitlines():
        previous = None
        for word in tokenize(line):
            if word in STOP_WORDS:
                continue
            counts[word] = counts.get(word, 0) + 1
            if previous is not None:
                pairs[previous, word] = pairs.get((previous, word), 0) + 1
            previous = word
    return most_common(counts, 20), most_common(pairs, 20)


def inputs():
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(1, 9))) for _ in range(800)]
    weights = [1 / rank for rank in range(1, 801)]
    lines = [" ".join(rng.choices(vocabulary, weights, k=12)).capitalize() + "." for _ in range(7000)]
    return ("\n".join(lines),)
