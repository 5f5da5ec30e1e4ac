"""Builds the images of a project: Roundel's, one with the project's packages, and one for each pool with its own."""

import re
import shutil
import tempfile
from pathlib import Path

from deploy.engine import Engine
from roundel_contracts.configuration import Configuration
from roundel_project.configuration import load_configuration
from roundel_project.sources import read_text

ROUNDEL_IMAGE = "localhost/roundel:0.2.0"
_EXTRA_OF_PROVIDER = {"azure-openai": "azure"} | {
    name: name for name in ("bedrock", "vertex", "local", "chroma", "milvus", "pinecone", "qdrant")
}


def build_images(engine: Engine, project: Path, extras: str) -> None:
    """Roundel's has these extras, and those that `roundel.yaml` needs."""
    configuration = load_configuration(project)
    wanted = ",".join(sorted({*extras.replace(",", " ").split(), *_extras_for(configuration)}))
    engine.run("build", "--file=deploy/Dockerfile", f"--tag={ROUNDEL_IMAGE}", f"--build-arg=EXTRAS={wanted}", ".")
    for pool in (None, *configuration.pools):
        if image := project_image(project, pool):
            base = (project_image(project) if pool else None) or ROUNDEL_IMAGE
            _add_packages(engine, _requirements(project, pool), base, image)


def project_image(project: Path, pool: str | None = None) -> str | None:
    """The name of the project's image, or of a pool's. None if it has no packages of its own."""
    tag = f"pool-{pool}" if pool else "latest"
    return f"localhost/roundel-project:{tag}" if _requirements(project, pool).is_file() else None


def _requirements(project: Path, pool: str | None) -> Path:
    return project / (f"requirements-{pool}.txt" if pool else "requirements.txt")


def _extras_for(configuration: Configuration) -> set[str]:
    memory = configuration.memory
    providers = {each.provider for each in (*configuration.models.values(), memory.embedder, memory.store) if each}
    providers |= {"local"} if memory.reranker else set()
    return {extra for provider, extra in _EXTRA_OF_PROVIDER.items() if provider in providers}


def _add_packages(engine: Engine, requirements: Path, base: str, image: str) -> None:
    """Build an image from `requirements` alone, unless it names other files, so that tools' files cause no rebuild."""
    lines = (line.partition("#")[0].strip() for line in read_text(requirements).splitlines())
    names_files = any(re.search(r"^(\.|-[rcef]|--(req|con|edi|find))|^[^-\s@]*/|file:|\.(whl|gz)$", it) for it in lines)
    with tempfile.TemporaryDirectory() as alone:
        shutil.copy(requirements, alone)
        arguments = f"--build-arg=ROUNDEL={base}", f"--build-arg=REQUIREMENTS={requirements.name}"
        context = str(requirements.parent) if names_files else alone
        engine.run("build", "--file=deploy/project.Dockerfile", f"--tag={image}", *arguments, context)
