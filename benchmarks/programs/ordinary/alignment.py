"""Needleman-Wunsch alignment of two DNA sequences, on lists of lists."""

import random


def main(a, b, match=2, mismatch=-1, gap=-2):
    score = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) + 1):
        score[i][0] = i * gap
    for j in range(len(b) + 1):
        score[0][j] = j * gap
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = score[i - 1][j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            score[i][j] = max(diagonal, score[i - 1][j] + gap, score[i][j - 1] + gap)

    top, bottom = [], []
    i, j = len(a), len(b)
    while i > 0 or j > 0:
        if i > 0 and score[i][j] == score[i - 1][j] + gap:
            i -= 1
            top.append(a[i])
            bottom.append("-")
        elif j > 0 and score[i][j] == score[i][j - 1] + gap:
            j -= 1
            top.append("-")
            bottom.append(b[j])
        else:
            i, j = i - 1, j - 1
            top.append(a[i])
            bottom.append(b[j])
    return score[-1][-1], "".join(reversed(top)), "".join(reversed(bottom))


def inputs():
    rng = random.Random(0)
    return "".join(rng.choices("ACGT", k=450)), "".join(rng.choices("ACGT", k=430))
