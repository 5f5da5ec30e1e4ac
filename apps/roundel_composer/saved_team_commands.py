"""Runs a saved team, or stores it as a definition. A saved team may be evicted, so no definition can refer to it."""

from roundel_composer.saved_teams import SavedTeams
from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Team, model_of
from roundel_contracts.ids import SAVED_TEAM_ID
from roundel_contracts.problems import Refused
from roundel_contracts.requests.composer import GetSavedTeam, StoreSavedTeam
from roundel_contracts.views import Applied, NewRun, Page
from roundel_core.validation import names_used
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.store import WorkspaceDefinitions


class SavedTeamCommands:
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
        """With those of the definitions that it names which the workspace lacks. Replaces none."""
        saved = await self._saved.get(GetSavedTeam(workspace=command.caller.workspace, id=command.id))
        team, *others = (model_of(each).model_validate(each) for each in saved.definitions)
        team = team.model_copy(update={"name": command.name or team.name})
        as_they_were = {each.name: each for each in others}

        def choose(stored: WorkspaceDefinitions) -> list[Json]:
            known = self._editor.validation_context(stored, {}).definitions
            if team.name in as_they_were or (team.name in known and not _is_stored(team, stored)):
                detail = f"Another definition is called {team.name!r}. Give the team another name."
                raise Refused(409, "definition_exists", detail)
            wanted, lacking = [team], as_they_were.keys() - known.keys()
            for each in wanted:
                wanted += (as_they_were[name] for name in sorted(names_used(each) & lacking))
                lacking -= names_used(each)
            return [each.model_dump(mode="json") for each in wanted]

        return await self._editor.store(command.caller, choose)


def _is_stored(team: Agent | Team, stored: WorkspaceDefinitions) -> bool:
    return team.name in stored and stored[team.name].definition == team
