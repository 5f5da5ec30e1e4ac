"""Wires the plugins service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from roundel_bus import subjects
from roundel_bus.responder import Handlers
from roundel_contracts.requests import plugins as requests
from roundel_plugins.bundles import BundleStore
from roundel_plugins.discovery import PluginQueries
from roundel_plugins.erasure import erase_run
from roundel_plugins.executor import PluginExecutor
from roundel_plugins.installations import Installations
from roundel_plugins.lifecycle import PluginLifecycle
from roundel_plugins.marketplace import Marketplace
from roundel_plugins.pool import PluginPool
from roundel_service.erasures import forgetting
from roundel_service.periodic import periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    installations, bundle_store = Installations(runtime.log), BundleStore(runtime)
    lifecycle, pool = PluginLifecycle(runtime, installations), PluginPool(runtime.settings, installations)
    queries, executor = PluginQueries(installations, bundle_store), PluginExecutor(runtime, installations, pool)
    marketplace = Marketplace(runtime, bundle_store, installations, lifecycle)
    handlers: Handlers = {
        requests.ListPlugins: queries.list,
        requests.GetPlugin: queries.get,
        requests.ListPluginTools: queries.tools,
        requests.UploadPlugin: marketplace.upload,
        requests.SwitchPlugin: lifecycle.switch,
        requests.GrantPlugin: lifecycle.grant,
        requests.GetDependents: lifecycle.dependents,
        requests.FindFunction: executor.find,
        requests.ExecuteFunction: executor.execute,
        requests.ListBundles: marketplace.list,
        requests.GetBundle: marketplace.get,
        requests.ImportBundle: marketplace.import_bundle,
        requests.ExportBundle: marketplace.export,
        requests.InstallBundle: marketplace.install,
        requests.CloneBundle: marketplace.clone,
        requests.DeleteBundle: marketplace.delete,
    }
    await runtime.bus.listen(subjects.CALLS_CANCELLED, executor.on_cancelled)
    answerer = runtime.answerer(handlers)
    subscription = await answerer.listen("plugins")
    try:
        async with (
            periodically((2, pool.sweep), (5, lifecycle.provide_pending), (300, installations.drop_unused_code)),
            forgetting(runtime, "plugins", partial(erase_run, runtime)),
        ):
            yield
    finally:
        await runtime.bus.stop(subscription)
        await answerer.finish(runtime.settings.drain_seconds)
        pool.close()


SERVICE = Service(
    "plugins", 7425, 0, Path(__file__).with_name("migrations"), serve, projections={"installations": ("installations",)}
)
