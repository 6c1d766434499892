"""Constant tables that data picks from, and the characters of a string as data."""

import collections
import enum
import random

import numpy as np
import pytest
from compare import check, sample, variants
from structure import code

X, KINDS = sample(60), sample(60, int, low=0, high=2)
GENE = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
CODONS = {
    a + b + c: "ARNDCQEGHILKMFPSTWYV"[k % 20]
    for k, (a, b, c) in enumerate((a, b, c) for a in "ACGT" for b in "ACGT" for c in "ACGT")
}

Element = collections.namedtuple("Element", "nodes weights rule")
ELEMENTS = {
    0: Element(2, np.array([0.5, 0.5]), lambda v: v.sum()),
    1: Element(3, np.array([0.25, 0.5, 0.25]), lambda v: v.max()),
    2: Element(4, np.full(4, 0.25), np.min),
}
MOVES = [(1, 0), (0, 1), (-1, -1.5)]
RATES = [{"low": k / 4, "high": k} for k in range(40)]


def test_an_element_picks_its_size_its_weights_and_its_routine():
    def f(kinds, x):
        out = np.zeros(len(kinds))
        for i in range(len(kinds) - 4):
            element = ELEMENTS[kinds[i]]
            out[i] = element.rule(x[i : i + element.nodes] * element.weights)
        return out

    assert variants(f, (KINDS, X), (KINDS[:9], X[:9]), (KINDS + 1, X)) == 1


def test_rows_of_numbers_take_no_branch():
    def f(kinds):
        x = y = 0
        for t, kind in enumerate(kinds):
            dx, dy = MOVES[kind - 1]
            x, y = x + dx + MOVES[t % 3][0], y + dy + RATES[(7 * t + kind) % 40]["low"]
        return x, y

    assert code(check(f, (KINDS,), (KINDS + 2,), opt=1).inspect(KINDS)).count("else") < 4


def test_many_functions_and_strings():
    def f(kinds, x):
        laws = [lambda v, k=k: v * k if k % 2 else v - k for k in range(11)]
        total = 0.0
        for i in range(len(x)):
            total += laws[(5 * kinds[i] + i) % 11](x[i])
            if ("backwards", "up", "forwards")[kinds[i]] == "up" and random.choice("ab") == "c":
                total = 0.0
        return total, ("backwards", "up", "forwards")[kinds[3]]

    check(f, (KINDS, X), opt=1)


def test_keys_of_every_kind_that_may_be_missing():
    table = {(0, 1): 2.5, (1, -3): 4, 10**12: 3, 2.0: 7, True: 8, "a": 9, enum.IntEnum("Kind", {"LOW": -1}).LOW: 5}

    def f(kinds, far):
        total = 0
        for k in kinds:
            total += table.get((k, 1 - 4 * k), 0) + table.get(k, 1) + 3 * (k * far in table) + ((k, "b") in table)
            total += table.get(k - 1) is None
        return total + table[kinds[0]]

    calls = (KINDS[KINDS.argmax() :], 10**12), (KINDS[KINDS.argmin() :], 5)
    assert variants(f, *calls) == 1


def test_characters_and_slices_are_keys():
    partner = {"A": "T", "C": "G", "G": "C", "T": "A"}

    def f(gene):
        gene, pairs = gene.upper().strip(), np.zeros((4, 4), int)
        for i in range(len(gene) - 1):
            pairs["ACGT".index(gene[i]), "ACGT".find(partner[gene[i + 1]])] += 1
        protein = [CODONS.get(gene[i : i + 3], "?") for i in range(0, len(gene), 3)]
        return pairs, "".join(protein), gene.count("A")

    assert variants(f, (GENE[:100].lower(),), (f" {GENE} ",), (GENE[:50] + "N",)) <= 2


@pytest.mark.parametrize("k", [1, 5])
def test_slices_are_counted_in_a_dict(k):
    def f(text):
        counts = {"AA": 100, "ü": 7, None: 0}
        for i in range(len(text)):
            counts[text[i : i + k]] = counts.get(text[i : i + k], 0) + 1
        return counts, counts["ü"], sorted({c for c in text})

    assert variants(f, (GENE + "AA",), ("über " * 9 + "😀\0ü",)) == 1


def test_a_character_is_tested_compared_and_converted():
    def f(text, word):
        total, last, found, out = 0, " ", 0, []
        for i, c in enumerate(text):
            if c.isdigit():
                total = total % 1000 * 10 + int(c)
            elif c.isalpha() and c not in "aeiou" and "A" <= c < "é":
                out.append(chr(ord(c) + 1) if c.islower() else c.lower())
            found += text[i - 1 : i + 1] in ("ab", "b") or word == text[i : i + len(word)] or c + last > "zy"
            last = c
        return total, last, found, out

    calls = ("abc 12 zzy ٣4 Hello wörld " * 3, "llo"), ("b" * 40, "bbb"), ("x²" * 20, "abc"), ("AÄ" * 20, "abc")
    assert variants(f, *calls) == 1


def test_a_string_is_built_by_joining():
    def shift(text):
        return "".join(chr((ord(c) - 94) % 26 + 97) if c.isalpha() else c for c in text)

    assert variants(shift, ("veni vidi " * 9,), ("vici " * 300,)) == 1


def test_a_slice_may_start_at_one_of_numpys_integers():
    def f(gene, starts):
        return sum(gene[start : start + 3] in ("ATG", "G", "") for start in starts)

    assert variants(f, (GENE, np.arange(-9, 3009)), (GENE[:40], np.arange(60))) == 1
