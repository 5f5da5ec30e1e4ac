"""How a plugin's call ends, other than by returning."""


class PluginError(Exception):
    """The error that a plugin raises to fail its call with a message."""


class Skip(Exception):
    """A plugin has nothing to do. The step succeeds, with the output `{"skipped": REASON}`."""


class UnknownOutcome(Exception):
    """A plugin cannot tell whether its change took effect. If the call is a write, a person is asked."""


class Blocked(PluginError):
    """The host refused: the permission is not declared or not granted, or the call may not do this."""


class HostError(PluginError):
    """The host tried to carry out a request, and failed."""
