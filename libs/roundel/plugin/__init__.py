"""What a plugin's code imports. It needs only the standard library, which is all that the sandbox offers."""

from roundel.plugin.errors import Blocked, HostError, PluginError, Skip, UnknownOutcome
from roundel.plugin.host import Host, Response, Run

__all__ = ["Blocked", "Host", "HostError", "PluginError", "Response", "Run", "Skip", "UnknownOutcome"]
