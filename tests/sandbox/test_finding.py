import pytest

from roundel_cli.commands import doctor
from roundel_sandbox import NoSandbox, bubblewrap, find_bubblewrap, obtain_bubblewrap
from roundel_stack import StackError
from tests.support.broken_bubblewrap import put_broken_bubblewrap


@pytest.fixture(scope="module")
def real():
    return obtain_bubblewrap()


@pytest.fixture
def bare(real, tmp_path, monkeypatch):
    """The only folder on PATH, on a machine with an empty cache."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


def unavailable(*arguments, **options):
    raise StackError("The mirror is down.")


def test_one_on_the_path_is_used_and_the_doctor_says_where_it_is(bare, real):
    (bare / "bwrap").symlink_to(real)
    assert obtain_bubblewrap() == bare / "bwrap"
    assert doctor._sandbox() == ("ok", "sandbox", f"bubblewrap works, at {bare}/bwrap")


def test_one_that_is_too_old_is_passed_over(bare):
    put_broken_bubblewrap(bare, version="0.6.1")
    assert (find_bubblewrap(), "will install it" in doctor._sandbox()[2]) == (None, True)


def test_one_that_cannot_make_namespaces_is_no_sandbox_and_the_doctor_gives_the_remedy(bare):
    put_broken_bubblewrap(bare)
    with pytest.raises(NoSandbox, match=r"No permissions.*needs user namespaces"):
        obtain_bubblewrap()
    assert (doctor._sandbox().status, "needs user namespaces" in doctor._sandbox()[2]) == ("note", True)


def test_the_systems_package_is_used_when_conda_forge_fails(bare, real, monkeypatch):
    (bare / "usr/bin").mkdir(parents=True)
    (bare / "usr/bin/bwrap").symlink_to(real)
    monkeypatch.setattr(bubblewrap, "install_conda_packages", unavailable)
    monkeypatch.setattr(bubblewrap, "unpack_debian_package", lambda name: bare)
    assert obtain_bubblewrap() == bare / "usr/bin/bwrap"


def test_when_no_source_has_it_the_error_gives_each_reason(bare, monkeypatch):
    monkeypatch.setattr(bubblewrap, "install_conda_packages", unavailable)
    with pytest.raises(NoSandbox, match=r"Put `bwrap` 0.8 or newer on PATH.\nThe mirror is down.\n.*no apt"):
        obtain_bubblewrap()
