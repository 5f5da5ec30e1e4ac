"""A plugin's call, as its calls on the host know it."""

from collections import Counter

from roundel_contracts.access import Caller
from roundel_contracts.base import Json
from roundel_contracts.manifests import Function
from roundel_contracts.problems import Refused
from roundel_contracts.tool_calls import CallTool
from roundel_plugins.installations import Installation, Installations
from roundel_service.runtime import Runtime
from roundel_service.workspaces import WorkspaceAccessCache
from roundel_values.json_values import digest


class HostContext:
    def __init__(
        self,
        runtime: Runtime,
        installations: Installations,
        terms: WorkspaceAccessCache,
        call: CallTool,
        installation: Installation,
        function: Function,
    ) -> None:
        self.runtime = runtime
        self.installations = installations
        self.terms = terms
        self.call = call
        self.installation = installation
        self.function = function
        self.runs: set[str] = set()
        """Those that it has started."""
        self._asked = Counter[str]()

    @property
    def caller(self) -> Caller:
        """Each call on the host checks that they are still a member. A plugin is never more, even for an owner."""
        call = self.call
        return Caller(
            workspace=call.workspace,
            principal=call.started_by,
            via=call.started_via,
            role="member",
            traceparent=call.traceparent,
        )

    @property
    def only_reading(self) -> bool:
        return self.function.effect == "read"

    def require_a_write(self) -> None:
        """A read is neither approved nor claimed, so it may change nothing."""
        if self.only_reading:
            raise Refused(403, "forbidden", f"{self.call.tool} is declared to only read. Change its `effect`.")

    def key_for(self, request: Json) -> str:
        """The same for the Nth time that any execution of this call asks for this."""
        self._asked[what := digest(request)] += 1
        return digest([self.call.workspace, self.call.key, what, self._asked[what]])
