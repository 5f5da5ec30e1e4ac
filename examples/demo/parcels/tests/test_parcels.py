import asyncio

import pytest

from parcels.labels import label
from parcels.parcel import Parcel
from parcels.prices import invoice, price
from parcels.tracking import follow, is_tracking_code


@pytest.mark.parametrize(("country", "cents"), [("NL", 475), ("BE", 975), ("JP", 2115)])
def test_the_price_depends_on_the_zone(country, cents):
    assert invoice([Parcel("Ada", country, 1200)]) == [cents]


def test_a_large_light_box_is_freight():
    with pytest.raises(ValueError, match="freight"):
        price(Parcel("Ada", "NL", 900, (100, 50, 50)))


def test_a_label_shouts_the_name():
    assert label(Parcel("Ada", "NL", 300)) == "ADA\nNL\n300 g"


def test_a_tracking_code_has_thirteen_characters():
    assert is_tracking_code("RR123456785NL")
    assert not is_tracking_code("RR12NL")


def test_a_parcel_is_followed_to_the_door():
    statuses = iter(["sorted", "sorted", "delivered"])

    async def ask(code):
        return next(statuses)

    assert asyncio.run(follow("RR123456785NL", ask, 0)) == ["sorted", "delivered"]
