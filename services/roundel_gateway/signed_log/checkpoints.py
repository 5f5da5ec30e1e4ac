"""Signs checkpoints of the log, and reads them back. Any gateway may sign the next one, and the first insert wins."""

import asyncio

from roundel_contracts.checkpoints import ChainLink, Checkpoint, CheckpointContents, Proof, SignedHead
from roundel_contracts.problems import Unavailable
from roundel_contracts.views import Page
from roundel_formats.checkpoints import link_of, merkle_tree, sign_checkpoint
from roundel_service.clock import wall_time
from roundel_service.runtime import Runtime
from roundel_store.statements import statements

SQL = statements(__file__)

SIGN_SECONDS = 10

_EVENTS_PER_CHECKPOINT = 2000
_MAX_SIGNED_PER_CALL = 100
_COVERS_PER_PAGE = 200


class CheckpointSigner:
    def __init__(self, runtime: Runtime) -> None:
        self._log, self._database, self._key = runtime.log, runtime.database, runtime.settings.signing_key
        self._lock = asyncio.Lock()

    async def latest(self) -> Checkpoint | None:
        stored = await self._database.value(SQL["latest_checkpoint"])
        return Checkpoint.from_bytes(stored) if stored else None

    async def catch_up(self) -> None:
        """Sign all that was committed before this call. With no key, nothing is signed."""
        if self._key is None:
            return
        head = await self._log.head()
        async with self._lock:
            for _ in range(_MAX_SIGNED_PER_CALL):
                if not await self._sign_next(self._key.get_secret_value(), head):
                    return
        raise Unavailable("The log's earlier events are still being signed. Try again shortly.", "signing_behind")

    async def proof_of(self, stream: str, seq: int) -> Proof | None:
        """The Merkle proof of a stream's last signed head, or None if that is before `seq`."""
        row = await self._database.row(SQL["last_signed"], stream)
        if self._key and (row is None or row["seq"] < seq):
            await self.catch_up()
            row = await self._database.row(SQL["last_signed"], stream)
        if row is None or row["seq"] < seq:
            return None
        checkpoint = Checkpoint.from_bytes(row["checkpoint"])
        path = merkle_tree(await self._heads(checkpoint), stream)[1]
        return Proof(checkpoint=checkpoint, signed=SignedHead(stream=stream, **row), path=path)

    async def covers(self, after: int) -> Page[CheckpointContents]:
        rows = await self._database.rows(SQL["checkpoints"], after, _COVERS_PER_PAGE)
        covers, count = list[CheckpointContents](), 0
        for row in rows:
            checkpoint = Checkpoint.from_bytes(row["checkpoint"])
            heads, events = await self._heads(checkpoint), await self._links(checkpoint)
            covers.append(CheckpointContents(checkpoint=checkpoint, heads=heads, events=events))
            if (count := count + len(events)) >= _EVENTS_PER_CHECKPOINT or len(covers) == _COVERS_PER_PAGE:
                return Page[CheckpointContents](items=tuple(covers), next=str(row["number"]))
        return Page[CheckpointContents](items=tuple(covers))

    async def _sign_next(self, key: str, head: int) -> bool:
        """Sign the next checkpoint. Returns False if there was nothing to sign."""
        last = await self.latest()
        number, after, previous = (last.number + 1, last.position, last.digest) if last else (1, 0, bytes(32))
        if not (rows := await self._database.rows(SQL["unsigned_heads"], after, head, _EVENTS_PER_CHECKPOINT)):
            return False
        covered = {"after": after, "position": max(row["position"] for row in rows)}
        root = merkle_tree([SignedHead(**row) for row in rows])[0]
        new = sign_checkpoint(key, number=number, time=wall_time(), **covered, root=root, previous=previous.hex())
        columns = ([row[name] for row in rows] for name in ("stream", "seq", "hash"))
        await self._database.rows(SQL["add_checkpoint"], number, new.to_bytes(), *columns)
        return True

    async def _heads(self, checkpoint: Checkpoint) -> tuple[SignedHead, ...]:
        return tuple(SignedHead(**row) for row in await self._database.rows(SQL["signed_heads"], checkpoint.number))

    async def _links(self, checkpoint: Checkpoint) -> tuple[ChainLink, ...]:
        links, after, more = list[ChainLink](), checkpoint.after, True
        while (
            more and len(links) <= _EVENTS_PER_CHECKPOINT
        ):  # Any more were put in later, and one is enough to show it.
            records, more = await self._log.read_log(after, checkpoint.position)
            links += map(link_of, records)
            after = records[-1].position if records else after
        return tuple(links)
