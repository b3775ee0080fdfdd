"""The deployment files and the operators' manual, as far as they can be checked without a container engine."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from testing.support import ROOT, serving
from uimeta.cli import main

DEPLOY = ROOT / "deploy"
KUBERNETES = DEPLOY / "kubernetes"
UNIT = DEPLOY / "systemd/uimeta.service"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
KUSTOMIZATION = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())
OBJECTS = [
    each
    for name in [*KUSTOMIZATION["resources"], "driver-template.yaml", "read-pods.yaml"]
    for each in yaml.safe_load_all((KUBERNETES / name).read_text())
]


def mappings_with(key, node):
    if isinstance(node, dict) and key in node:
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from mappings_with(key, child)


def command_lines():
    for container in mappings_with("args", OBJECTS):
        # What the cluster gives the first pod.
        variables = {each["name"]: each.get("value", "0") for each in container.get("env", ())}
        yield [
            re.sub(r"\$\((\w+)\)", lambda match, known=variables: known[match[1]], word) for word in container["args"]
        ]
    yield json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1])
    yield shlex.split(re.search(r"^ExecStart=\S+ (.*)", UNIT.read_text(), re.MULTILINE)[1])
    for page in ("retention", "migration", "deployment"):
        text = (ROOT / f"docs/{page}.md").read_text().replace("\\\n", "")
        lines = re.findall(r"^ *uimeta (.*)", "".join(text.split("```")[1::2]), re.MULTILINE)
        assert lines, page
        yield from (shlex.split(line, comments=True) for line in lines)


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_every_command_line_parses(words, tmp_path):
    (conf := tmp_path / "spark-defaults.conf").write_text("spark.history.fs.logDirectory s3a://bucket/logs")
    files = {"uimeta.toml": KUBERNETES / "uimeta.toml", "spark-defaults.conf": conf}
    name, *arguments = (str(files.get(Path(word).name, word)) for word in words)
    with (
        main.make_context("uimeta", [name]) as root,
        main.commands[name].make_context(name, arguments, root) as context,
    ):
        assert context.args == []


@pytest.mark.parametrize("manifest", OBJECTS, ids=lambda each: f"{each['kind']}/{each['metadata']['name']}")
def test_manifests_fit_the_kubernetes_schema(manifest):
    kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)


def test_probes_ask_for_routes_that_answer(tmp_path):
    paths = {probe["httpGet"]["path"] for probe in mappings_with("httpGet", OBJECTS)}
    with serving(tmp_path) as client:
        assert {path: client.get(path).status_code for path in paths} == {"/healthz": 200, "/readyz": 200}


def test_manifests_agree_with_each_other():
    [follower] = (each for each in OBJECTS if each["kind"] == "StatefulSet")
    assert [int(each["value"]) for each in mappings_with("value", follower)] == [follower["spec"]["replicas"]]
    assert [pod["enableServiceLinks"] for pod in mappings_with("serviceAccountName", OBJECTS)] == [False] * 3
    labels = [each["labels"] for each in mappings_with("labels", OBJECTS)]
    selectors = [each["selector"] for each in mappings_with("selector", OBJECTS)]
    assert all(selector.get("matchLabels", selector) in labels for selector in selectors)
    assert KUSTOMIZATION["images"][0]["newTag"] == version("uimeta")


def test_the_image_is_built_from_files_that_exist_and_does_not_run_as_root():
    sources = [name for line in re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.MULTILINE) for name in line.split()]
    assert "uv.lock" in sources
    assert [name for name in sources if not (ROOT / name).exists()] == []
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"--extra (\S+)", DOCKERFILE)) <= extras.keys()
    assert int(re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE)[-1]) != 0


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    (unit := tmp_path / UNIT.name).write_text(
        UNIT.read_text().replace("/opt/uimeta/bin", str(Path(sys.executable).parent))
    )
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=False)
    assert (done.returncode, [line for line in done.stderr.splitlines() if UNIT.name in line]) == (0, [])
