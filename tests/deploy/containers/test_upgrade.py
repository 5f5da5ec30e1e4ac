"""An upgrade from the first release's image, which its own files build and start, to this one's."""

import subprocess
import sys

import pytest

from deploy.images import build_images
from deploy.up import prepare
from roundel import Client
from tests.deploy.containers import shop
from tests.deploy.containers.load import Load, patiently
from tests.deploy.containers.stack import ENGINE, SERVICES, address_of, engine, log_of
from tests.deploy.programs import REPOSITORY, output
from tests.support.deployment import call, clean_environment, team
from tests.support.waiting import until

RELEASED = "2f30692539d355befd4a1c9e0554ae102b359c15"
OLD_IMAGE = f"localhost/roundel-released:{RELEASED[:7]}"
OURS = (*SERVICES, "tools-payments")


@pytest.fixture
def released(stack, embedder):
    root, project = stack.root, shop.write(stack.root.parent / "shop", embedder)
    output(
        "bash",
        "-ec",
        f"rm -r apps deploy libs services; git -C {REPOSITORY} archive {RELEASED} | tar --extract",
        cwd=root,
    )
    if subprocess.run([ENGINE, "image", "inspect", OLD_IMAGE], capture_output=True).returncode:
        engine("build", "--file=deploy/Dockerfile", f"--tag={OLD_IMAGE}", "--build-arg=EXTRAS=", ".", cwd=root)
    preparing = f"import deploy.up as it; it.prepare(it.Path.cwd(), {{'PROJECT': '{project}', 'SANDBOX': 'yes'}})"
    output(sys.executable, "-c", preparing, cwd=root, env=clean_environment(PYTHONPATH="libs:services"))
    # Its files were for Docker alone. These changes let Podman take them.
    composed = (root / "docker-compose.yml").read_text().replace("localhost/roundel:0.1.0", OLD_IMAGE)
    (root / "docker-compose.yml").write_text(composed.replace("{driver: local}", "{driver: json-file}"))
    fitted = (root / ".compose/project.yml").read_text().replace("localhost/roundel:0.1.0", OLD_IMAGE)
    fitted = fitted.replace("driver: local", "driver: json-file")
    unmask = "unmask=/proc/*" if ENGINE == "podman" else "systempaths=unconfined"
    (root / ".compose/project.yml").write_text(fitted.replace("systempaths=unconfined", unmask))

    stack.compose("up", "--detach", "--wait")
    stack.cli("apply", "--plugins", "--yes")
    shop.stock(stack.client)
    stack.project, stack.files = project, project / "files"
    return stack


def start_beside(stack):
    """Migrate and start a new replica of each service, as a rolling upgrade does. Returns a client of those."""
    stack.check_out()
    prepare(stack.root, {}, ENGINE)
    build_images(stack.engine, stack.project, "")
    assert "Applied store/" in stack.compose("run", "--rm", "--no-deps", "migrate")
    for name in OURS:
        stack.compose("run", "--detach", "--no-deps", f"--name={stack.name}-new-{name}", name)
    stack.callback(
        subprocess.run, [ENGINE, "rm", "--force", *(f"{stack.name}-new-{it}" for it in OURS)], capture_output=True
    )
    for name in OURS:
        until(lambda name=name: '"ready"' in log_of(f"{stack.name}-new-{name}"), 240, f"the new {name} is ready")
    return Client(f"http://{address_of(f'{stack.name}-new-gateway')}:7420", stack.kept["ADMIN_KEY"])


def test_both_versions_run_side_by_side_and_what_the_old_one_began_is_finished_once(released):
    stack, old, files = released, released.client, released.files
    ended, pending = shop.approved(old), [shop.until_approval(old) for _ in range(4)]
    writing = old.runs.start(team(call("send_email", gate="open")))
    until(lambda: shop.writes(files, writing))

    new = start_beside(stack)
    shop.approved(new, pending[0])
    shop.approved(old, pending[1])
    with Load(files, old, new) as load:
        for _ in range(3):
            load.goes_on()
        holders = "SELECT count(DISTINCT holder) FROM roundel.leases WHERE name LIKE 'shard-%'"
        assert stack.sql(holders) == "1"  # The old orchestrator never gets a run that the new one has written to.
        engine("stop", "--time=150", stack.container("orchestrator"))
        for _ in range(3):
            load.goes_on()
    assert load.failures() == {}

    # The write gate, with only an old worker and an old review service, which know nothing of it.
    (files / "open").touch()
    assert writing.result(120) == "sent"
    engine("stop", "--time=150", f"{stack.name}-new-tools", f"{stack.name}-new-review")
    twice = new.runs.start(shop.TWICE, "Refund").wait(120)
    new.reviews.decide(twice.reviews[0].id, "approve")
    (repeat,) = until(lambda: [it for it in new.runs.get(twice.id).reviews if it.kind == "repeat"], 120)
    until(lambda: "event_damaged" in log_of(stack.container("review")))

    engine("rm", "--force", *(f"{stack.name}-new-{name}" for name in OURS))
    stack.make("up")
    assert patiently(lambda: old.reviews.decide(repeat.id, "reject"), 60).status == "decided"
    assert (old.runs.get(twice.id).result(120), shop.writes(files, twice)) == ("Refunded.", ["refund"])

    assert [shop.writes(files, run) for run in pending[2:]] == [[], []]
    shop.approved(old, pending[2])
    old.reviews.decide(pending[3].reviews[0].id, "reject")
    pending[3].result(120)
    both = ["refund", "send_email"]
    assert [shop.writes(files, run) for run in (ended, *pending, writing)] == [both] * 4 + [["send_email"]] * 2
    runs = list(old.runs.list())
    assert ({run.status for run in runs}, {old.runs.get(run.id).verify().valid for run in runs}) == (
        {"succeeded"},
        {True},
    )
    print(f"{len(load.ended)} runs while both versions ran")
