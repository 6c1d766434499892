"""Objects that data picks and the program changes: a pool for their class, and a handle for each."""

import copy
import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from compare import assert_same, sample

import polyjit
from tests.object_state import Box, same
from tests.random_programs.creatures import Ant, Queen
from tests.random_programs.miniature import unoptimised_c


@pytest.fixture(autouse=True)
def _quickly():
    with unoptimised_c():
        yield


def keys(n):
    return sample(n, int, low=0, high=30)


@dataclass
class Trader(Box):
    wealth: int = 1


class Node:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


class Cell:
    def __init__(self, low, high):
        self.low, self.high, self.count, self.halves = low, high, 0, []

    def add(self, value, depth):
        self.count += 1
        if depth and not self.halves:
            middle = (self.low + self.high) / 2
            self.halves = [Cell(self.low, middle), Cell(middle, self.high)]
        if depth:
            self.halves[int(value >= self.halves[1].low)].add(value, depth - 1)

    def fullest(self):
        return max((half.fullest() for half in self.halves), default=self.count)


class Candidate:
    def __init__(self, genes, rng):
        self.genes, self.rng, self.cost = genes, rng, None

    def mutated(self):
        child = copy.copy(self)
        child.genes = self.genes + self.rng.integers(-1, 2, 3)
        return child


def trades(k):
    traders = [Trader() for _ in k]
    for partner in k:
        for trader in traders:
            if trader.wealth > 0 and trader is not traders[partner]:
                trader.wealth -= 1
                traders[partner].wealth += 1
    return traders, traders[k[0]]


def search_tree(k):
    root = Node(15)
    for key in k:
        node = root
        while True:
            child = node.left if key < node.key else node.right
            if child is None:
                break
            node = child
        if key < node.key:
            node.left = Node(key)
        else:
            node.right = Node(key)
    in_order = []

    def height(node):
        if node is None:
            return 0
        left = height(node.left)
        in_order.append(node.key)
        return 1 + max(left, height(node.right))

    return height(root), in_order


def subdivides(k):
    whole = Cell(0.0, 32.0)
    for value in k:
        whole.add(value, k[0] % 3 + 2)
    return whole.fullest(), whole.halves[0].count


def evolves(k):
    rng = np.random.default_rng(0)
    population = [Candidate(rng.integers(0, 5, 3), rng) for _ in k]
    for _ in range(len(k) // 8):
        for candidate in population:
            candidate.cost = float((candidate.genes**2).sum())
        population = sorted(population, key=lambda candidate: candidate.cost)[:10]
        while len(population) < 30:
            population.append(population[rng.integers(10)].mutated())
    return population[0].genes.copy(), population[0].cost


def writes_to_arrays(k):
    ants = [Ant(0, np.zeros(3)) for _ in k]
    for step in k:
        for ant in ants:
            ant.place += step
        ants[step].place[1] = 0
    return np.array([ant.place for ant in ants])


def queues_and_groups(k):
    ants, waiting, groups = [Ant(v) for v in k], [], defaultdict(list)
    for number, ant in enumerate(ants):
        heapq.heappush(waiting, (ant.x, number, ant))
    while waiting:
        ant = heapq.heappop(waiting)[2]
        ant.n = len(waiting)
        groups[int(ant.x) % 3].append(ant)
    return groups, ants.index(groups[0][0]), ants[3] in groups[1]


@pytest.mark.parametrize("f", [trades, search_tree, subdivides, evolves, writes_to_arrays, queues_and_groups])
def test_one_variant_serves_any_number_of_objects(f):
    same(f, (keys(40),), (keys(47),), calls=1, variants=1)


class Person:
    def __init__(self, town):
        self.town, self.visits, self.days = town, town.visits, 0

    def step(self):
        if 0 < self.days < 5:
            other = self.town.people[self.town.rng.integers(len(self.town.people))]
            self.town.contacts += 1
            self.visits[other.days] += 1
            self.days, other.days = self.days + 1, other.days or 1


class Town:
    def __init__(self, n):
        self.rng, self.contacts, self.visits = np.random.default_rng(0), 0, np.zeros(6)
        self.people = [Person(self) for _ in range(n)]
        self.people[0].days = 1

    def run(self, days):
        for _ in range(days):
            for person in self.people:
                person.step()
        return self.contacts, self.visits.copy(), [person.days for person in self.people]


def test_agents_refer_to_their_model():
    same(lambda n: Town(n).run(n // 4), (40,), (50,), calls=1, variants=1)
    plain, town, run = Town(40), Town(40), polyjit.jit(Town.run, strict=True)
    for days in (3, 7):
        assert_same(run(town, days), plain.run(days))
    assert run.cache_info().variants == 1 and town.contacts == plain.contacts


class Branch:
    def __init__(self, parent, k, depth):
        self.parent, self.level = parent, parent.level + 1 if parent else 0
        self.shoots = []
        for _ in range(k[depth] % 3 if depth < 3 else 0):
            self.shoots.append(Branch(self, k, depth + 1))

    def weight(self):
        return self.level + sum(shoot.weight() + (shoot.parent is self) for shoot in self.shoots)


def test_an_initialiser_hands_its_object_on():
    same(lambda k: Branch(None, k, 0).weight(), (np.array([2, 1, 2, 0]),), (np.array([1, 2, 2, 0]),), calls=1)


class Partial:
    def __init__(self, v):
        if v > 9:
            self.large = v
        self.count = 0


def test_an_attribute_that_only_some_have_is_refused():
    def f(k):
        items = [Partial(v) for v in k]
        for v in k:
            items[v].count += 1
        return [hasattr(item, "large") for item in items]

    with pytest.raises(polyjit.CompileError, match="same attributes"):
        polyjit.jit(f, strict=True)(keys(40))


def test_a_list_of_attributes_may_be_dead_before_they_change():
    def flock(k):
        ants = [Ant(v, np.full(2, v * 1.0)) for v in k]
        for _ in k:
            for ant in ants:
                ant.x = np.sum([other.place for other in ants if other.x > ant.x] + [ant.place]) % 7
            for ant in ants:
                ant.place += 1
        return [ant.x for ant in ants]

    same(flock, (keys(34),), calls=1)


def colony(n):
    ants = [(Queen if v % 5 == 0 else Ant)(float(v)) for v in range(n)]
    return [*ants, ants[2]]


def test_the_callers_objects_change_and_keep_their_identities():
    def f(ants, k):
        for step in k:
            for ant in ants:
                if ant.move(step).x > 15 - ant.n % 2:
                    ant.seen.append(step)
            ants.append(Ant(0.5))
            if ants[step].n > 35:
                raise ValueError(step)
        return ants[k[1]]

    same(f, (colony(40), keys(33)), (colony(45), keys(50)), calls=1, variants=1)


def test_an_attribute_that_is_not_read_may_be_anything():
    def f(ants, k):
        for step in k:
            for ant in ants:
                ant.n += step

    ants = colony(40)
    for ant, friend in zip(ants, ants[::-1], strict=True):
        ant.friend = friend
    polyjit.jit(f, strict=True)(ants, np.arange(50))
    assert ants[1].n == 1225 and ants[2].n == 2450 and ants[1].friend is ants[-2]


def as_keys(ants, k):
    seen = set()
    for v in k:
        ants[v].n += 1
        seen.add(ants[v])
    return len(seen)


def gains_an_attribute(ants, k):
    for v in k:
        ants[v].was_hit = True


def reads_a_friend(ants, k):
    for v in k:
        ants[v].friend.n += 1


def reads_what_only_new_ones_show(ants, k):
    ants.append(Ant(0.5))
    return [ants[v].friend is None for v in k]


class Halves:
    def __init__(self, points, depth=0):
        self.axis = depth % 2
        points, middle = points[np.argsort(points[:, self.axis], kind="stable")], len(points) // 2
        self.point = points[middle].copy()
        self.left = Halves(points[:middle], depth + 1) if middle else None
        self.right = Halves(points[middle + 1 :], depth + 1) if middle + 1 < len(points) else None


def nearest(node, query, best):
    if node is None:
        return best
    best, gap = min(best, ((node.point - query) ** 2).sum()), query[node.axis] - node.point[node.axis]
    near, far = (node.left, node.right) if gap < 0 else (node.right, node.left)
    best = nearest(near, query, best)
    return nearest(far, query, best) if gap * gap < best else best


def test_a_tree_that_its_initialiser_builds():
    def f(points):
        root = Halves(points)
        return [nearest(root, point + 0.25, np.inf) for point in points]

    jitted = polyjit.jit(f, strict=True)
    for n in (40, 23):
        assert_same(jitted(sample((n, 2))), f(sample((n, 2))))


def test_a_list_may_shrink_under_its_reverse_iterator():
    def f(items):
        total = 0
        for item in reversed(items):
            total += item
            items.clear()
        return total

    assert polyjit.jit(f, strict=True)([1, 2, 3]) == f([1, 2, 3])


def returns_a_chain(ants, k):
    first = None
    while k[0] > (first.key if first else 0) - 50:
        node = Node(first.key + 1 if first else 0)
        node.left, first = first, node
    return first


@pytest.mark.parametrize(
    "f", [as_keys, gains_an_attribute, reads_a_friend, reads_what_only_new_ones_show, returns_a_chain]
)
def test_refusals(f):
    ants = colony(40)
    for ant, friend in zip(ants, ants[::-1], strict=True):
        ant.friend = friend
    with pytest.raises(polyjit.CompileError, match="data picks among objects"):
        polyjit.jit(f, strict=True)(ants, keys(40))
