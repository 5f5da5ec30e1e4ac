"""What each migration does, as a digest. A database that has applied one never applies it again."""

import re
from hashlib import sha256

from roundel_service.services import load_services
from roundel_store.migrator import STORE

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|--.*|\w+|\S""")


def digests():
    """The migrations' digests, by owner and number, as a database knows them."""
    owners = STORE | {service.name: service.migrations for service in load_services()}
    return {
        f"{owner}/{file.name.partition('_')[0]}": digest_of(file.read_text())
        for owner, folder in owners.items()
        for file in sorted(folder.glob("*.sql"))
    }


def digest_of(sql):
    """Comments and layout do not count."""
    return sha256(" ".join(it for it in _TOKEN.findall(sql) if not it.startswith("--")).encode()).hexdigest()
