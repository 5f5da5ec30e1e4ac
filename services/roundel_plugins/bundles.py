"""The bundles that a workspace can install: its imported ones, the project's plugins, and the built-in ones."""

import asyncio
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import TypeVar

from roundel_contracts.base import Contract
from roundel_contracts.plugins import Bundle
from roundel_contracts.problems import Refused
from roundel_contracts.requests.plugins import Archive, PageByName
from roundel_contracts.views import Page
from roundel_core.error_messages import invalid, not_found
from roundel_formats.archives import packed
from roundel_plugins.installations import SQL
from roundel_project.packages import Package, package_of_archive
from roundel_project.plugins import built_in_bundles, project_plugins
from roundel_service.runtime import Runtime

T = TypeVar("T")
C = TypeVar("C", bound=Contract)

MAX_BUNDLES = 200
"""The most bundles imported into one workspace."""


class BundleStore:
    def __init__(self, runtime: Runtime) -> None:
        self._database = runtime.database
        self._project = runtime.settings.project
        self._slots = asyncio.Semaphore(2)

    async def unpack(self, archive: Archive) -> Package:
        return await self._in_thread(lambda: package_of_archive(b64decode(archive.base64)))

    async def bundles(self, workspace: str) -> dict[str, Bundle]:
        """Return the bundles by id. An imported bundle hides the project's, which hides a built-in one."""
        imported = [Bundle.from_bytes(row[0]) for row in await self._database.rows(SQL["bundles"], workspace)]
        shared = [package.bundle for package in await self._in_thread(self._on_disk)]
        return {bundle.id: bundle for bundle in (*shared, *imported)}

    async def package(self, workspace: str, id: str, called: str = "bundle") -> Package:
        if archive := await self._database.value(SQL["bundle_archive"], workspace, id):
            return await self._in_thread(lambda: package_of_archive(archive))
        if found := {package.bundle.id: package for package in await self._in_thread(self._on_disk)}.get(id):
            return found
        raise not_found(called, id, await self.bundles(workspace))

    async def add(self, workspace: str, package: Package) -> None:
        bundle, archive = package.bundle, await self._in_thread(lambda: packed(package.files))
        if not await self._database.value(
            SQL["put_bundle"], workspace, bundle.id, bundle.to_bytes(), archive, MAX_BUNDLES
        ):
            raise Refused(409, "too_many_bundles", f"A workspace holds {MAX_BUNDLES}. Delete some.")

    async def remove(self, workspace: str, id: str) -> None:
        if not await self._database.value(SQL["delete_bundle"], workspace, id):
            await self.package(workspace, id)
            raise Refused(
                409, "bundle_not_imported", f"{id} is the operator's. Only an imported bundle can be deleted."
            )

    def _on_disk(self) -> list[Package]:
        """Load the built-in bundles and the project's plugins. Valid ones come last, so that they win a shared id."""
        return [
            *built_in_bundles(),
            *sorted(project_plugins(self._project).values(), key=lambda it: not it.bundle.errors),
        ]

    async def _in_thread(self, work: Callable[[], T]) -> T:
        async with self._slots:
            return await asyncio.to_thread(work)


def require_valid(package: Package) -> Package:
    if package.bundle.errors:
        raise invalid("invalid_bundle", package.bundle.errors)
    return package


def page_of(kind: type[Page[C]], by_id: Mapping[str, C], query: PageByName) -> Page[C]:
    ids = sorted(id for id in by_id if id > query.after)
    next = ids[query.limit - 1] if len(ids) > query.limit else None
    return kind(items=tuple(by_id[id] for id in ids[: query.limit]), next=next)
