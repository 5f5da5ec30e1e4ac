"""The guard only judges: nothing here opens a socket, or asks a real resolver."""

from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from roundel_contracts.built_in_tools import HttpConfig
from roundel_outbound import AddressGuard, HostUnreachable, UrlForbidden

PUBLIC = "93.184.216.34"


async def judged(*found, allow=(), host="site.test", port=80):
    async def resolver(name):
        return found

    return [str(address) for address in await AddressGuard(allow, resolver).addresses(host, port)]


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.8.9.10", "0.0.0.0", "10.1.2.3", "172.16.0.9", "192.168.1.9", "169.254.10.20"),
        *("100.64.0.9", "224.0.0.9", "255.255.255.255", "::1", "::", "fe80::9", "fd12::9", "ff02::9"),
        *("::ffff:127.0.0.1", "::10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"),
    ],
)
async def test_an_address_that_is_not_public_is_refused_as_written_and_behind_a_name(address):
    for host in ("site.test", address):
        with pytest.raises(UrlForbidden, match=r"not a public address.*http\.allow"):
            await judged(address, host=host)


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::9", "64:ff9b::5db8:d822"])
async def test_a_public_address_passes(address):
    assert await judged(address) == [str(ip_address(address))]


async def test_of_a_name_with_both_kinds_only_the_public_addresses_are_used():
    assert await judged("10.1.2.3", PUBLIC, "::1") == [PUBLIC]


@pytest.mark.parametrize("entry", ["site.test", "Site.Test.", "site.test:80", "10.1.2.3", "10.1.2.3:80", "10.1.0.0/16"])
async def test_what_the_operator_lists_passes(entry):
    assert await judged("10.1.2.3", allow=[entry]) == ["10.1.2.3"]


async def test_an_ipv6_address_is_listed_with_its_port_in_brackets():
    assert await judged("fd12::9", allow=["[fd12::9]:80"]) == await judged("fd12::9", allow=["fd12::/16"])


@pytest.mark.parametrize("entry", ["site.test:81", "test", "www.site.test", "10.1.2.3:81", "10.2.0.0/16"])
async def test_an_entry_opens_no_other_port_name_or_network(entry):
    with pytest.raises(UrlForbidden):
        await judged("10.1.2.3", allow=[entry])


async def test_a_name_that_does_not_resolve_is_named():
    async def resolver(name):
        raise OSError("no such name")

    with pytest.raises(HostUnreachable, match=r"site\.test was not found"):
        await AddressGuard(resolver=resolver).addresses("site.test", 80)


@pytest.mark.parametrize("entry", ["", "*", "http://site.test", "site.test:0", "10.1.2.3/16", "10.1.2"])
def test_a_malformed_entry_is_refused_with_examples(entry):
    with pytest.raises(ValidationError, match="give a host, an address or a network"):
        HttpConfig(allow=[entry])
