"""The teams that have succeeded, each saved with the definitions that it used.

A saved team may be evicted or erased, so no definition can refer to it until it is stored as one.
"""

import re
from hashlib import sha256

from pydantic_core import from_json, to_json

from roundel_composer.outcomes import TeamRunOutcome
from roundel_composer.task_analysis import domain_of
from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Team, model_of
from roundel_contracts.ids import SAVED_TEAM_ID
from roundel_contracts.problems import Refused
from roundel_contracts.recommendations import SavedTeam
from roundel_contracts.requests.composer import GetSavedTeam, SearchSavedTeams, StoreSavedTeam
from roundel_contracts.views import Applied, NewRun, Page
from roundel_core.error_messages import not_found
from roundel_core.members import member_entries, walk_members
from roundel_core.strategies.team import JUDGE
from roundel_core.validation import names_used
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.store import WorkspaceDefinitions
from roundel_store.database import Connection, Database, Row
from roundel_store.encryption import decrypt, encrypt
from roundel_store.projections import Projection
from roundel_store.statements import statements
from roundel_values.json_values import shorten

SQL = statements(__file__)

MAX_TEAMS = 500
"""The most saved teams in one workspace."""
MAX_BYTES = 256 * 1024
"""The largest size of one team's definitions. A larger team is not saved."""


class SavedTeams:
    """Searches and reads the saved teams."""

    def __init__(self, database: Database, projection: Projection) -> None:
        self._database = database
        self._projection = projection

    async def search(self, query: SearchSavedTeams) -> Page[SavedTeam]:
        """Search by word stems. A task in words also finds the teams of its domain."""
        await self._projection.catch_up()
        domain = domain_of(query.query).replace("general", "")
        if not (words := " | ".join(_words(f"{query.query} {domain}"))) and query.query.strip():
            return Page[SavedTeam](items=())
        filters = (query.workspace, words, query.task_type, query.min_success_rate)
        rows = await self._database.rows(SQL["search_teams"], *filters, query.limit + 1, query.after)
        next = str(query.after + query.limit) if len(rows) > query.limit else None
        return Page[SavedTeam](items=tuple(map(_saved, rows[: query.limit])), next=next)

    async def get(self, query: GetSavedTeam) -> SavedTeam:
        await self._projection.catch_up()
        if not (row := await self._database.row(SQL["saved_team"], query.workspace, query.id)):
            raise not_found("saved_team", query.id)
        return _saved(row)


async def count_use(connection: Connection, outcome: TeamRunOutcome) -> None:
    team, end, rated = outcome.team, outcome.end, outcome.quality is not None
    used = [each for name, each in sorted(outcome.start.definitions.items()) if name not in (team.name, JUDGE.name)]
    definitions = b"[%b]" % b",".join(each.to_bytes() for each in (team, *used))
    if len(definitions) > MAX_BYTES:
        return
    key = (end.workspace, f"team_{sha256(definitions).hexdigest()[:16]}")
    counts = (int(outcome.success), int(rated), round((outcome.quality or 0) * 1000))
    [(uses, saved_from)] = await connection.fetch(SQL["count_use"], *key, *counts, end.time)
    if uses == 1:
        await connection.execute(SQL["make_room"], *key, MAX_TEAMS)
    if outcome.success and saved_from is None:
        outline = {
            "name": team.name,
            "description": shorten(team.description, 500),
            "strategy": team.strategy,
            "members": [place.id for place in member_entries(team)][:50],
        }
        domain = outcome.signature.task_type
        about = [team.name, team.description, team.strategy, domain, *(member.name for _, member in walk_members(team))]
        about += [*(place.id for place in member_entries(team)), *(each.description for each in used)]
        about += [
            tool.description[:200] for _, it in walk_members(team) if (tool := outcome.start.tools.get(it.called or ""))
        ]
        words = " ".join(_words(" ".join(about)))
        await connection.execute(
            SQL["save_team"], *key, end.stream, to_json(outline), words, encrypt(definitions), domain
        )


def _words(text: str) -> list[str]:
    """Return a text's distinct words. They have only letters and digits, so Postgres reads none as an operator."""
    return [*dict.fromkeys(re.findall(r"[^\W_]{1,60}", text[:50_000].lower()))][:500]


def _saved(row: Row) -> SavedTeam:
    return SavedTeam(
        **from_json(row["outline"]),
        **{key: row[key] for key in ("id", "task_type", "uses", "last_used_at", "run")},
        success_rate=row["successes"] / row["uses"],
        quality=row["quality"] / row["rated"] / 1000 if row["rated"] else None,
        definitions=from_json(decrypt(row.get("definitions") or b"[]")),
    )


class SavedTeamCommands:
    """Runs a saved team, or stores it as an ordinary definition."""

    def __init__(self, saved: SavedTeams, editor: DefinitionCommands) -> None:
        self._saved = saved
        self._editor = editor

    async def resolve_target(self, workspace: str, new: NewRun) -> NewRun:
        """Replace a saved team's id with its definitions, unless a stored definition has that name."""
        id = new.target
        if not id or not SAVED_TEAM_ID.fullmatch(id) or id in await self._editor.stored(workspace):
            return new
        saved = await self._saved.get(GetSavedTeam(workspace=workspace, id=id))
        return new.model_copy(update=saved.to_run(new.metadata))

    async def store(self, command: StoreSavedTeam) -> Page[Applied]:
        """Store a saved team, and those of its definitions that the workspace lacks. Nothing is replaced."""
        saved = await self._saved.get(GetSavedTeam(workspace=command.caller.workspace, id=command.id))
        team, *others = (model_of(each).model_validate(each) for each in saved.definitions)
        team = team.model_copy(update={"name": command.name or team.name})
        saved_by_name = {each.name: each for each in others}

        def choose(stored: WorkspaceDefinitions) -> list[Json]:
            known = self._editor.validation_context(stored, {}).definitions
            if team.name in saved_by_name or (team.name in known and not _is_stored(team, stored)):
                detail = f"Another definition is called {team.name!r}. Give the team another name."
                raise Refused(409, "definition_exists", detail)
            wanted, missing = [team], saved_by_name.keys() - known.keys()
            for each in wanted:
                wanted += (saved_by_name[name] for name in sorted(names_used(each) & missing))
                missing -= names_used(each)
            return [each.model_dump(mode="json") for each in wanted]

        return await self._editor.store(command.caller, choose)


def _is_stored(team: Agent | Team, stored: WorkspaceDefinitions) -> bool:
    return team.name in stored and stored[team.name].definition == team
