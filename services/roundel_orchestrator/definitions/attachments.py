"""A stored definition names its attachments by reference. It is given out with their bytes, so it is good anywhere."""

from roundel_contracts.attachments import SCHEME
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.digits import decode
from roundel_contracts.views import StoredDefinition
from roundel_service.attachments import Attachments

_SCHEME = f'"{SCHEME}'.encode()


def holder_of(workspace: str, name: str) -> str:
    """What holds the attachments of all of a definition's versions, until it is deleted."""
    return f"definition {workspace} {name}"


async def with_references(attachments: Attachments, workspace: str, definition: Agent | Team) -> Agent | Team:
    if b'"data:' not in (written := definition.to_bytes()) and _SCHEME not in written:
        return definition
    value = await attachments.retain(workspace, holder_of(workspace, definition.name), decode(written))
    return type(definition).model_validate(value)


async def with_bytes(attachments: Attachments, workspace: str, stored: StoredDefinition) -> StoredDefinition:
    if _SCHEME not in (written := stored.definition.to_bytes()):
        return stored
    value = await attachments.inline(workspace, decode(written))
    return stored.model_copy(update={"definition": type(stored.definition).model_validate(value)})
