import pytest

from roundel_core.expressions.conditions import flaws_in, holds

SUBJECT = {"cents": 500, "price": "120.50", "to": {"land": "NO"}, "tags": ["a", 1], "urgent": True}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"cents": 500}, True),
        ({"cents": {"$gt": 100, "$lte": 500}}, True),
        ({"cents": {"$gte": 501}}, False),
        ({"cents": {"$lt": 1}, "urgent": True}, False),
        ({"price": {"$gt": 100}}, True),
        ({"price": {"$gt": "99"}}, True),
        ({"price": 120.5, "cents": "500"}, True),
        ({"price": {"$in": [120.5]}}, True),
        ({"cents": {"$gt": "60"}}, True),
        ({"to.land": {"$gt": 0}}, False),
        ({"urgent": 1}, False),
        ({"to.land": {"$in": ["NO", "SE"]}}, True),
        ({"to.land": {"$nin": ["NO"]}}, False),
        ({"to.land": {"$regex": "^N", "$ne": "NL"}}, True),
        ({"tags": {"$contains": "a"}, "tags.1": 1}, True),
        ({"no.such.path": {"$gt": 0}}, False),
        ({"no.such.path": {"$exists": False}}, True),
        ({"$or": [{"cents": 1}, {"$not": {"urgent": False}}]}, True),
        ({"$and": [{"cents": 500}, {"cents": 1}]}, False),
    ],
)
def test_a_condition(condition, expected):
    assert list(flaws_in(condition)) == []
    assert holds(condition, SUBJECT) is expected


def test_every_flaw_of_a_condition_is_found():
    condition = {"a": {"$gtt": 1}, "$xor": [], "$or": [{"b": {"$in": 1}}, 7], "c": {"$regex": "("}}
    flaws = list(flaws_in(condition))
    assert [flaw.field for flaw in flaws] == ["a.$gtt", "$xor", "$or[0].b.$in", "$or[1]", "c.$regex"]
    assert "Did you mean '$gt'?" in flaws[0].message
