"""Seeded damage to input: to its values, which gets past a parser, and to its bytes, which tests it."""

import copy

NASTY = (
    *(None, True, False, [], {}, [[]], [None], {"": None}, ["a", "a"]),
    *(
        0,
        1,
        -1,
        2,
        0.5,
        -0.0,
        1e-320,
        1e-9,
        1 - 1e-16,
        1e15,
        1e308,
        -1e308,
        2**31,
        2**63,
        2**64,
        10**37,
        10**400,
    ),
    *(
        "",
        " ",
        "*",
        "**",
        "a\x1fb",
        "\x00",
        "\ud800",
        "İ\u0301ß\u202e😀",
        "٣",
        "²",
        "default",
        "text",
        "action",
    ),
    *(
        "0s",
        "1e9d",
        "99999999999d",
        "100%",
        "1e999",
        "nan",
        "x" * 200,
        "x" * 1_001,
        "{",
        '{"a":1}',
        "(a+)+$",
        "[",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2027-02-30", "1/0 = 2", "9^9^9 = 1"),
)
SPLINTERS = (
    *(
        b"{",
        b"}",
        b"[",
        b"]",
        b'"',
        b"\\",
        b",",
        b":",
        b"\n",
        b"\x00",
        b"\xff",
        b"\\u0000",
        b"\\ud83d",
        b"null",
    ),
    *(b"-", b"e999", b"e-999", b".", b"9" * 50, b"&a ", b"*a", b"<<: ", b"!!binary ", b"? ", b"---\n", b"\t"),
)


def _slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


def with_other_values(draw, document):
    document = copy.deepcopy(document)
    for _ in range(draw.choice((1, 1, 1, 2, 3))):
        if not (slots := list(_slots(document))):
            break
        (holder, key), (other, other_key), roll = draw.choice(slots), draw.choice(slots), draw.random()
        if roll < 0.6:
            alike = [it for it in NASTY if isinstance(it, str) == isinstance(holder[key], str)]
            holder[key] = copy.deepcopy(draw.choice(draw.choice((alike, NASTY))))
        elif roll < 0.75:
            del holder[key]
        elif roll < 0.9 or isinstance(holder, list):
            holder[key] = copy.deepcopy(other[other_key])
        else:
            holder[draw.choice([it for it in (other_key, *NASTY) if isinstance(it, str)])] = holder.pop(key)
    return document


def with_other_bytes(draw, data):
    for _ in range(draw.choice((1, 1, 2, 4))):
        at, start = draw.randint(0, len(data)), draw.randint(0, len(data))
        inserted = draw.choice((b"", draw.randbytes(1), draw.choice(SPLINTERS), data[start : start + 30]))
        data = data[:at] + inserted + data[at + draw.choice((0, 0, 1, 1, 8, 10_000)) :]
    return data
