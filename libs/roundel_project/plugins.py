"""The plugins in a project's folder, and the bundles that come with Roundel."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.problems import Flaw
from roundel_project.packages import Package, package_of_folder
from roundel_project.sources import entries

_BUNDLES = Path(__file__).with_name("bundles")


def project_plugins(project: Path) -> dict[str, Package]:
    """The project's plugins, including invalid ones, by the relative paths of their folders."""
    found: dict[str, Package] = {}
    for folder in (each for root in entries(project, "plugins") if root.is_dir() for each in _folders(root)):
        package = package_of_folder(folder)
        if other := next((path for path, each in found.items() if each.bundle.id == package.bundle.id), None):
            errors = (*package.bundle.errors, Flaw.at(("id",), f"{other} has this id too. Change one."))
            changes = {"id": folder.name, "manifest": None, "errors": errors}
            package = replace(package, bundle=package.bundle.model_copy(update=changes))
        found[folder.relative_to(project).as_posix()] = package
    return found


@cache
def built_in_bundles() -> list[Package]:
    return [package_of_folder(folder, "built_in") for folder in _folders(_BUNDLES)]


def specs_of(packages: Iterable[Package]) -> dict[str, ToolSpec]:
    """The tools and actions of the valid plugins among these packages."""
    manifests = (package.bundle.manifest for package in packages)
    return {name: spec for manifest in manifests if manifest for name, spec in manifest.specs().items()}


def _folders(root: Path) -> list[Path]:
    return sorted(each for each in root.iterdir() if each.is_dir() and not each.name.startswith((".", "__")))
