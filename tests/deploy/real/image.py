"""What the Dockerfile makes, without Docker.

Its build stage's own commands install the wheel. A container is then a process under bubblewrap, with the image's
paths, variables and user, and a read-only root. This machine's system stands in for the base image.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from roundel_sandbox.bubblewrap import obtain_bubblewrap
from roundel_stack.cache import cache_folder
from roundel_stack.errors import say_nothing
from roundel_stack.nats_program import obtain_nats
from tests.deploy.real.programs import REPOSITORY, output
from tests.support.deployment import clean_environment
from tests.support.waiting import until

_OWN = {"tmp", "opt", "proc", "dev", "source", "project", "cache", "secrets", "config", "data"}


@dataclass
class Spec:
    """A container, as a compose file or a chart describes it."""

    name: str
    args: list
    environment: dict
    mounts: list = field(default_factory=list)
    """Each is a folder or file of ours, or None for an empty one; its path inside; and whether it is read-only."""
    user: str | None = None
    entrypoint: list | None = None
    grace_seconds: float = 10
    sandbox: bool = False
    """Whether it may make user namespaces, which a container's usual seccomp profile forbids."""


def stages(dockerfile):
    """Each stage's instructions, as pairs."""
    lines = [line for line in dockerfile.read_text().splitlines() if line.strip() and not line.startswith("#")]
    found = []
    for verb, rest in (line.split(" ", 1) for line in "\n".join(lines).replace("\\\n", "").splitlines()):
        found += [[]] if verb == "FROM" else []
        if found:
            found[-1].append((verb, rest))
    return found


def _variables(stage):
    words = (word for verb, rest in stage if verb in ("ARG", "ENV") for word in shlex.split(rest))
    return dict(word.split("=", 1) for word in words)


class Image:
    def __init__(self, folder):
        build, final = stages(REPOSITORY / "deploy/Dockerfile")
        self.variables, self._final = _variables(final), dict(final)
        source, self._home = re.fullmatch(r"--from=build (\S+) (\S+)", self._final["COPY"]).groups()
        self._bubblewrap, self._installed, context = obtain_bubblewrap(), folder / "installed", folder / "context"
        self._installed.mkdir()
        context.mkdir()
        self.variables["PATH"] += f":{self._bubblewrap.parent}:{obtain_nats(say_nothing).parent}"
        sent = (REPOSITORY / ".dockerignore").read_text().splitlines()
        for verb, rest in build:
            if verb == "COPY":
                *names, target = rest.split()
                for name in names:
                    assert f"!{name}" in sent
                    (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(
                        REPOSITORY / name, context / target
                    )
            elif verb == "RUN":
                self.build(rest, context, dict(build)["WORKDIR"], _variables(build), home=source)

    def build(self, command, folder, workdir, variables, home=None):
        """A RUN instruction. It has our environment, which may say where packages come from."""
        mounts = ["--bind", self._installed, home or self._home, "--bind", folder, workdir, "--tmpfs", "/tmp"]
        environment = clean_environment(PATH=f"{sys.base_prefix}/bin:{os.defpath}") | variables
        output(*self._system("--bind"), *mounts, "--chdir", workdir, "sh", "-ec", command, env=environment)

    def command(self, spec):
        user, group = (spec.user or self._final["USER"]).split(":")
        assert int(user) != 0
        words = [*self._system("--ro-bind"), "--unshare-user", "--uid", user, "--gid", group]
        words += [] if spec.sandbox else ["--disable-userns"]
        words += ["--ro-bind", self._installed, self._home, "--dir", "/tmp", "--dir", "/project", "--dir", "/cache"]
        for source, target, read_only in sorted(spec.mounts, key=lambda mount: mount[1]):
            words += ["--ro-bind" if read_only else "--bind", source, target] if source else ["--tmpfs", target]
        words += ["--ro-bind", cache_folder(), cache_folder(), "--remount-ro", "/", "--chdir", self._final["WORKDIR"]]
        tini, dashes, *entrypoint = json.loads(self._final["ENTRYPOINT"])
        assert (tini, dashes) == ("tini", "--")
        return list(map(str, [*words, *(spec.entrypoint or entrypoint), *spec.args]))

    def run(self, spec):
        """To its end."""
        return output(*self.command(spec), env=self.variables | spec.environment, stdin=subprocess.DEVNULL)

    def _system(self, bind):
        shared = [each for each in (*Path("/").iterdir(), *Path("/opt").glob("*")) if str(each)[1:] not in _OWN]
        words = [self._bubblewrap, "--die-with-parent", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"]
        for each in (each for each in shared if str(each) != self._home):
            words += ["--symlink", each.readlink(), each] if each.is_symlink() else [f"{bind}-try", each, each]
        return words


class Container:
    def __init__(self, image, spec, log):
        self.spec, self.log, self._info = spec, log, log.with_suffix(".json")
        self.url = f"http://{spec.environment.get('ROUNDEL_LISTEN')}"
        bubblewrap, *rest = image.command(spec)
        with log.open("ab") as file, self._info.open("w") as info:
            self.popen = subprocess.Popen(
                [bubblewrap, "--info-fd", str(info.fileno()), *rest],
                env=image.variables | spec.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                pass_fds=[info.fileno()],
                start_new_session=True,
            )

    def ready(self, path="/readyz"):
        def answers():
            assert self.popen.poll() is None, self.log.read_text()
            with suppress(httpx2.TransportError):
                return probe.get(self.url + path).is_success

        with httpx2.Client(verify=False) as probe:
            until(answers, 180, f"{self.spec.name} is ready")
        return self

    @property
    def pid(self):
        return json.loads(self._info.read_text())["child-pid"]

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)

    def kill(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()
