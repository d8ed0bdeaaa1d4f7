"""The longest Collatz chain, in a `main` called once. Try `bytelift run examples/collatz.py [LIMIT]`."""

import sys


def main(limit):
    longest = best = 0
    for start in range(1, limit):
        n, length = start, 1
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            length += 1
        if length > longest:
            longest, best = length, start
    print(f"below {limit}, the longest chain starts at {best} and has {longest} terms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400_000)
