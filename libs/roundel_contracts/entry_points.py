"""The entry point groups, by which an installed package adds to Roundel."""

from enum import StrEnum


class EntryPointGroup(StrEnum):
    COMPRESSORS = "roundel.compressors"
    DEFINITIONS = "roundel.definitions"
    EMBEDDERS = "roundel.embedders"
    ORCHESTRATOR_APPS = "roundel.orchestrator_apps"
    PROVIDERS = "roundel.providers"
    REMINDERS = "roundel.reminders"
    RETRIEVERS = "roundel.retrievers"
    SERVICES = "roundel.services"
    STRATEGIES = "roundel.strategies"
    TOOLS = "roundel.tools"
    VECTOR_STORES = "roundel.vector_stores"
