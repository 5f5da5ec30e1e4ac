"""Root on a machine without user namespaces, such as a container."""

import os
import pwd
import tempfile
from pathlib import Path

import pytest

from roundel_stack import Stack, StackError, account
from tests.stack.observing import query

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture(autouse=True)
def no_user_namespaces(new_database, monkeypatch):
    monkeypatch.setattr(account, "_UNSHARE", ("false",))


def test_a_folder_that_nobody_cannot_reach_is_explained(postgres):
    postgres.folder.parent.chmod(0o700)
    with pytest.raises(StackError, match=r"`nobody` cannot reach .* ordinary user"):
        postgres.start()


@pytest.mark.long
async def test_postgres_runs_as_nobody_where_nobody_can_reach_it(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        public = Path(name)
        public.chmod(0o755)
        monkeypatch.setenv("XDG_CACHE_HOME", str(public / "cache"))
        with Stack(public / "stack", nats=False) as stack:
            assert await query(stack.postgres, "SELECT 1") == 1
            assert (stack.postgres.folder / "data").stat().st_uid == pwd.getpwnam("nobody").pw_uid
