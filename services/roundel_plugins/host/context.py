"""The context that host calls get: the plugin call in progress, and whom it acts for."""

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
        """The ids of the runs that this call has started."""
        self._asked = Counter[str]()

    @property
    def caller(self) -> Caller:
        """The person who started the run, with a member's role even if they have a higher one."""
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

    def require_write(self) -> None:
        """Refuse if the function is a read, which is neither approved nor claimed and so may change nothing."""
        if self.only_reading:
            raise Refused(403, "forbidden", f"{self.call.tool} is declared to only read. Change its `effect`.")

    def key_for(self, request: Json) -> str:
        """An idempotency key for a request.

        Every execution of this call gets the same key the Nth time that it asks.
        """
        self._asked[what := digest(request)] += 1
        return digest([self.call.workspace, self.call.key, what, self._asked[what]])
