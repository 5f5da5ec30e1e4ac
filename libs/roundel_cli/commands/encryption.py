"""`roundel encrypt`: encrypts what is already stored, or moves it to a new key."""

import asyncio

from roundel_cli.commands.operating import load_settings, migrated
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import out, print_json
from roundel_service.services import load_services
from roundel_service.settings import Settings
from roundel_store import encryption, encryption_keys


def encrypt(as_json: bool) -> None:
    chosen = load_settings()
    chosen.require("database_url", "encryption_keys")
    counts, needed = asyncio.run(_encrypt(chosen))
    if others := [id.hex() for id in needed if id != encryption.key_ids()[0]]:
        why = f"A service still writes with another key, whose id is {others[0]}."
        raise Stop(f"{why} Restart each with the new key first in ROUNDEL_ENCRYPTION_KEYS, and run this again.")
    if as_json:
        print_json({"encrypted": counts})
    else:
        out.print(f"Encrypted {sum(counts.values())} values. All is under the first key, and no other is needed.")


async def _encrypt(chosen: Settings) -> tuple[dict[str, int], list[bytes]]:
    async with migrated(chosen, wait=0) as (database, _):
        encryption.use(chosen.keys_for_encryption())
        await encryption_keys.require(database)
        await encryption_keys.announce(database)
        columns = [*encryption_keys.COLUMNS, *(it for service in load_services() for it in service.encrypted)]
        return await encryption_keys.encrypt_all(database, columns), await encryption_keys.needed(database)
