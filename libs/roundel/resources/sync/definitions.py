# Generated from libs/roundel/resources/definitions.py by `make format`. Do not edit.
"""`client.definitions`."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, path
from roundel.definitions import Built, documents_of
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.definitions import Definition
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.views import Applied, Page, StoredDefinition


def apply_call(
    definitions: Sequence[Built | Mapping[str, Json]], project: ProjectFiles | None = None
) -> ApiCall[Page[Applied]]:
    origin = {"project": project.model_dump(mode="json")} if project else {}
    return ApiCall("PUT", "/v1/definitions", Page[Applied], body={"definitions": documents_of(definitions), **origin})


class DefinitionsResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> Iterator[StoredDefinition]:
        """List the workspace's stored definitions."""
        return self._transport.pages(ApiCall("GET", "/v1/definitions", Page[StoredDefinition]))

    def built_in(self) -> Sequence[Definition]:
        """List the definitions that come with Roundel. A stored one of the same name takes the place of one."""
        return self._transport.send(ApiCall("GET", "/v1/built-in-definitions", Page[Definition])).items

    def get(self, name: str) -> StoredDefinition:
        """Fetch the latest version of a stored definition."""
        return self._transport.send(ApiCall("GET", path("definitions", name), StoredDefinition))

    def apply(self, definitions: Sequence[Built | Mapping[str, Json]]) -> Sequence[Applied]:
        """Store these definitions: all or none."""
        return self._transport.send(apply_call(definitions)).items

    def delete(self, name: str) -> None:
        """Delete a definition. Refused while another definition uses it."""
        self._transport.send(ApiCall("DELETE", path("definitions", name), RootModel[None]))
