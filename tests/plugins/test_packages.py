import gzip
import io
import json
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

from roundel_formats.archives import digest_of, files_of_archive, packed, write
from roundel_project.packages import package_of, package_of_archive, package_of_folder
from roundel_project.plugins import built_in_bundles
from roundel_project.validation import validate
from tests.support.plugins import probe_files

FILES = probe_files("network")


def tarred(name, type=tarfile.REGTYPE, link=""):
    buffer = io.BytesIO(gzip.decompress(packed(FILES)))
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname = type, link
        archive.addfile(entry)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zip_link():
    entry = zipfile.ZipInfo("link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return zipped({**FILES, entry: b"main.py"})


@pytest.mark.parametrize(
    ("archive", "why"),
    [
        (lambda: tarred("../out.py"), "leaves the bundle's folder"),
        (lambda: tarred("/out.py"), "leaves the bundle's folder"),
        (lambda: zipped({**FILES, "a\\..\\..\\out.py": b""}), "leaves the bundle's folder"),
        (lambda: tarred("link", tarfile.SYMTYPE, "main.py"), "is a link"),
        (lambda: tarred("link", tarfile.LNKTYPE, "main.py"), "is a link"),
        (zip_link, "is a link"),
        (lambda: tarred("main.py"), "twice"),
        (lambda: tarred("main.py/inside"), "both a file and a folder"),
        (lambda: zipped({**FILES, "zeros": bytes(33 << 20)}), "over 32 MiB"),
        (lambda: gzip.compress(bytes(40 << 20), 1), "over 32 MiB"),
        (lambda: zipped({str(nth): b"" for nth in range(2001)}), "over 2000 files"),
        (lambda: packed(FILES)[:-40], "not a whole"),
        (lambda: b"Just some text.", "not a whole"),
        (lambda: zipped({"main.py": b""}), "plugin.json cannot be read: it is missing"),
    ],
)
def test_a_bad_archive_is_refused(archive, why):
    (error,) = package_of_archive(archive()).bundle.errors
    assert why in error.message


def test_a_folder_zipped_on_any_system_is_the_same_plugin():
    litter = {"__MACOSX/probe/._main.py": b"x", "probe/.DS_Store": b"x", "probe/.env": b"KEY=1", "probe/": b""}
    for separator in "/\\":
        inside = {f"probe{separator}{name}": content for name, content in FILES.items()}
        assert digest_of(files_of_archive(zipped(inside | litter))) == digest_of(FILES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_load_however_they_were_saved(encoding):
    saved = {name: content.decode().replace("\n", "\r\n").encode(encoding) for name, content in FILES.items()}
    saved["Plugin.JSON"] = saved.pop("plugin.json")
    assert package_of(saved).bundle.manifest == package_of(FILES).bundle.manifest is not None


def test_a_link_in_a_folder_is_refused(tmp_path):
    write(FILES, tmp_path)
    (tmp_path / "link").symlink_to("main.py")
    assert "is a link" in package_of_folder(tmp_path).bundle.errors[0].message


def test_a_broken_manifest_lists_every_error():
    tools = ["ech", {"name": "echo", "effect": "reads"}, {"name": "count", "parameters": {"type": 7}}, "do", "do"]
    manifest = {"id": "X", "version": "1", "permisions": [], "permissions": ["root"], "roundel_version": ">=99"}
    manifest["provides"] = {"tools": tools, "skills": ["gone"]}
    files = {"plugin.json": json.dumps(manifest).encode(), "workflows/stray.yaml": b"steps: 7"}
    assert {error.field for error in package_of(FILES | files).bundle.errors} == {
        "id", "version", "permisions", "permissions[0]", "roundel_version", "provides.tools[0].name",
        "provides.tools[1].effect", "provides.tools[2].parameters.type", "provides.tools[4].name",
        "provides.skills[0]", "provides.workflows", "workflows/stray.yaml:1",
    }  # fmt: skip
    assert "line 1" in package_of(FILES | {"main.py": b"def ("}).bundle.errors[0].message


def test_a_schema_with_references_and_a_step_with_a_stray_action_are_errors():
    tools = [{"name": "echo", "parameters": {"$schema": "any", "allOf": [{"$ref": "#"}]}}]
    own = {"workflows/own.yaml": "steps: [{plugin: probe, action: cuont}]"}
    schema, action = package_of(probe_files(files=own, workflows=["own"], tools=tools)).bundle.errors
    assert "$ref is not supported" in schema.message and "Did you mean 'count'?" in action.message


def test_what_comes_with_roundel_is_valid():
    examples = [package_of_folder(each) for each in (Path(__file__).parents[2] / "examples/plugins").iterdir()]
    assert [each.bundle.errors for each in (*built_in_bundles(), *examples)] == [()] * 5
    assert {each.bundle.kind for each in built_in_bundles()} == {"plugin", "workflow", "team"}


def test_validating_a_project_knows_its_plugins(tmp_path):
    team = "strategy: sequential\nmembers: [{plugin: probe, action: count}, {tool: probe__echo}, {workflow: own}]"
    write({"teams/t.yaml": team.encode(), "roundel.yaml": b"permissions: {tools: {probe.do: allow}}"}, tmp_path)
    assert len(validate(tmp_path).errors) == 4
    own = {"workflows/own.yaml": "steps: [{plugin: probe, action: count}]"}
    write(probe_files(files=own, workflows=["own"]), tmp_path / "plugins/probe")
    assert validate(tmp_path).errors == []
    write({"plugins/probe/workflows/own.yaml": b"steps: [{tool: gone}]", "plugins/bad/plugin.json": b"{"}, tmp_path)
    assert [error.file for error in validate(tmp_path).errors] == [
        "plugins/bad/plugin.json",
        "plugins/probe/plugin.json",
    ]
