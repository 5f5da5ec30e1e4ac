"""What this service keeps of a run that is erased."""

from roundel_plugins.installations import SQL
from roundel_store.database import Database


async def forget(database: Database, workspace: str, run: str) -> list[str]:
    """Deletes the values that plugins last stored in that run. Names what remains: nothing of this service's."""
    await database.rows(SQL["forget_values"], workspace, run)
    return []
