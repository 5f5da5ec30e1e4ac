"""The class of each type of event's data, which `event.payload` is an instance of: `tool.failed` has `ToolFailed`."""

# ruff: noqa: F403
from roundel_contracts.events.actions import *
from roundel_contracts.events.compensations import *
from roundel_contracts.events.documents import *
from roundel_contracts.events.erasures import *
from roundel_contracts.events.forks import *
from roundel_contracts.events.graph import GraphAsked as GraphAsked
from roundel_contracts.events.installations import *
from roundel_contracts.events.memory import *
from roundel_contracts.events.payload import *
from roundel_contracts.events.plans import *
from roundel_contracts.events.run import *
from roundel_contracts.events.schedules import *
from roundel_contracts.events.triggers import *
from roundel_contracts.events.waits import *
from roundel_contracts.events.workspace import *
