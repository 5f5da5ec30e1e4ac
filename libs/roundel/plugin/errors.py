"""How a plugin's call ends, other than by returning."""


class PluginError(Exception):
    """Raise it to fail the call with this message."""


class Skip(Exception):
    """Raise it when there is nothing to do. The step succeeds, with the output `{"skipped": REASON}`."""


class UnknownOutcome(Exception):
    """Raise it when you cannot tell whether a change took effect. If it ends a write, a person is asked."""


class Blocked(PluginError):
    """The host refused: the permission is not declared or not granted, or the call may not do this."""


class HostError(PluginError):
    """The host tried to carry out a request, and failed."""
