"""Node.js from conda-forge, and the clients from npm. Both are installed into the user's cache on first use."""

import json
import os
import subprocess
from functools import cache

from roundel_stack.conda import install_conda_packages

PACKAGES = ("@a2a-js/sdk@1.3.0", "@ag-ui/client@1.0.5", "@modelcontextprotocol/inspector@2.19.0")


@cache
def installed(name="clients", packages=PACKAGES):
    """The folder with `node_modules`, and the variables to run Node.js with."""
    node = install_conda_packages("nodejs", "nodejs >=24", failure="Could not install Node.js.")
    environment = os.environ | {"PATH": f"{node / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    folder = node / name
    if not (ready := folder / ".ready").exists() or ready.read_text() != str(packages):
        folder.mkdir(exist_ok=True)
        install = ["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *packages]
        subprocess.run(install, env=environment, check=True)
        ready.write_text(str(packages))
    return folder, environment


def run(*arguments, input=None, **variables):
    folder, environment = installed()
    options = {"cwd": folder, "env": environment | variables, "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(["node", *arguments], input=input or "", **options)


def script(code, **values):
    """Runs a module, which has `values` as constants, and gives the JSON that it prints."""
    constants = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in values.items())
    ran = run("--input-type=module", input=constants + code)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return json.loads(ran.stdout)


if __name__ == "__main__":
    installed()
