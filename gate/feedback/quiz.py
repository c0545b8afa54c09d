"""A seeded quiz for `gate feedback compare`. Each family has easy and hard questions for a small model."""

from collections.abc import Callable
from random import Random

from gate.feedback.cases import Exercise

_NAMES = ("Ann", "Bob", "Eve", "Tom", "Sam", "Kim", "Joe", "Amy", "Max", "Lee", "Dan", "Sue")
_THINGS = ("cup", "hat", "key", "pen", "book", "ball", "coin", "map", "ring", "box", "lamp", "shoe")
_ROOMS = ("kitchen", "garden", "office", "garage", "hall", "park", "shop", "school")
_ORDINALS = ("first", "second", "third", "last")

Question = tuple[str, str]


def quiz(count: int = 6_000) -> list[Exercise]:
    """No prompt comes twice."""
    random, cases = Random(0), dict[str, Exercise]()
    while len(cases) < count:
        family, ask = random.choice(list(_FAMILIES.items()))
        while (question := ask(random))[0] in cases:
            pass
        cases[question[0]] = Exercise(question[0], (question[1],), family=family)
    return list(cases.values())


def _owners(random: Random) -> Question:
    count = random.randint(2, 3)
    names, things = random.sample(_NAMES, count), random.sample(_THINGS, count)
    story = " ".join(f"{name} has the {thing}." for name, thing in zip(names, things, strict=True))
    asked = random.randrange(count)
    if random.random() < 0.5:
        return f"{story} Who has the {things[asked]}?", names[asked]
    return f"{story} What does {names[asked]} have?", things[asked]


def _moves(random: Random) -> Question:
    people = random.sample(_NAMES, 2)
    moves = [(random.choice(people), room) for room in random.sample(_ROOMS, random.randint(1, 3))]
    asked = random.choice(moves)[0]
    story = " ".join(f"{name} went to the {room}." for name, room in moves)
    return f"{story} Where is {asked} now?", dict(moves)[asked]


def _places(random: Random) -> Question:
    things, ordinal = random.sample(_THINGS, random.randint(3, 5)), random.choice(_ORDINALS)
    answer = things[-1 if ordinal == "last" else _ORDINALS.index(ordinal)]
    return f"What is the {ordinal} word in this list: {', '.join(things)}?", answer


def _sizes(random: Random) -> Question:
    numbers = random.sample(range(1, 60), random.randint(2, 4))
    word, pick = random.choice((("largest", max), ("smallest", min)))
    return f"Which number is the {word}: {', '.join(map(str, numbers))}?", str(pick(numbers))


def _sums(random: Random) -> Question:
    name, thing = random.choice(_NAMES), random.choice(_THINGS[:-3])
    had, more = random.randint(2, 9), random.randint(1, 5)
    return f"{name} has {had} {thing}s and gets {more} more. How many now?", str(had + more)


_FAMILIES: dict[str, Callable[[Random], Question]] = {
    "owners": _owners,
    "moves": _moves,
    "places": _places,
    "sizes": _sizes,
    "sums": _sums,
}
