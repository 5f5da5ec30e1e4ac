"""Chroma over HTTP: a real server on loopback, and one that has stopped answering."""

import signal
import sys
from pathlib import Path

import pytest

from roundel_memory.stores import threaded
from roundel_memory.stores.chroma import Chroma
from roundel_memory.stores.contract import Address, StoreFailed
from roundel_stack.ports import HOST, free_port
from tests.deploy.programs import running
from tests.deploy.real.servers import listens
from tests.stores.chroma_cloud import cloud_before
from tests.support.fake_embeddings import by_words, fake_embeddings
from tests.support.store_contract import SPACE, StoreContract, ids, points
from tests.support.waiting import until


@pytest.fixture
def server(tmp_path):
    command = [Path(sys.executable).with_name("chroma"), "run", "--path", tmp_path / "data", "--host", HOST]
    with running(tmp_path / "chroma.log", *command, "--port", port := free_port()) as process:
        until(lambda: listens(port), 60)
        process.url = f"http://{HOST}:{port}"
        yield process


class TestServer(StoreContract):
    @pytest.fixture
    def connect(self, server):
        return lambda: Chroma(Address(url=server.url))


async def test_a_server_that_stops_answering_fails_in_time_and_is_used_again_later(server, monkeypatch):
    monkeypatch.setattr(threaded, "TIMEOUT_SECONDS", 2)
    connected, new = Chroma(Address(url=server.url)), Chroma(Address(url=server.url))
    await connected.create(SPACE)
    await connected.upsert(SPACE, points(1))
    server.send_signal(signal.SIGSTOP)
    try:
        for store in (connected, new):
            with pytest.raises(StoreFailed, match="timed out"):
                await ids(store)
    finally:
        server.send_signal(signal.SIGCONT)
    assert await ids(connected) == await ids(new) == [1]


def test_no_search_asks_for_more_results_than_chroma_cloud_gives(server, deploy):
    with fake_embeddings(by_words) as embedder, cloud_before(server.url) as url:
        memory = {"embedder": embedder.config, "store": {"provider": "chroma", "url": url}}
        documents = deploy("dev", configuration={"memory": memory}).client.documents
        for start in range(0, 2200, 100):
            batch = [{"id": f"d{n}", "text": f"car {n}", "metadata": {"odd": n % 2}} for n in range(start, start + 100)]
            assert not documents.add(batch).failed
        hits = documents.search("automobile", mode="vector", limit=100, filter={"odd": 1}).items
        assert [hit.metadata["odd"] for hit in hits] == [1] * 100
