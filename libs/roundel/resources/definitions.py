"""`client.definitions`."""

from collections.abc import AsyncIterator, Mapping, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, path
from roundel.definitions import Built, documents_of
from roundel.resources.transport import AsyncTransport
from roundel_contracts.base import Json
from roundel_contracts.definitions import Definition
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.views import Applied, Page, StoredDefinition


def apply_call(
    definitions: Sequence[Built | Mapping[str, Json]], project: ProjectFiles | None = None
) -> ApiCall[Page[Applied]]:
    origin = {"project": project.model_dump(mode="json")} if project else {}
    return ApiCall("PUT", "/v1/definitions", Page[Applied], body={"definitions": documents_of(definitions), **origin})


class AsyncDefinitionsResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    def list(self) -> AsyncIterator[StoredDefinition]:
        """List the workspace's stored definitions."""
        return self._transport.pages(ApiCall("GET", "/v1/definitions", Page[StoredDefinition]))

    async def built_in(self) -> Sequence[Definition]:
        """List the definitions that come with Roundel. A stored one of the same name takes the place of one."""
        return (await self._transport.send(ApiCall("GET", "/v1/built-in-definitions", Page[Definition]))).items

    async def get(self, name: str) -> StoredDefinition:
        """Fetch the latest version of a stored definition."""
        return await self._transport.send(ApiCall("GET", path("definitions", name), StoredDefinition))

    async def apply(self, definitions: Sequence[Built | Mapping[str, Json]]) -> Sequence[Applied]:
        """Store these definitions: all or none."""
        return (await self._transport.send(apply_call(definitions))).items

    async def delete(self, name: str) -> None:
        """Delete a definition. Refused while another definition uses it."""
        await self._transport.send(ApiCall("DELETE", path("definitions", name), RootModel[None]))
