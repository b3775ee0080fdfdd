"""The built package, installed as users install it: away from the checkout, with no extras and no Java."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from testing.driver_install import uv
from testing.oracle.processes import free_port, serving
from testing.support import ROOT

APP = "app-20270102111951-0000"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    uv("build", "--wheel", "--out-dir", home / "dist", ROOT)
    uv("venv", "--no-project", "--python", sys.executable, home / "venv")
    uv("pip", "install", "--python", home / "venv/bin/python", *home.glob("dist/*.whl"))
    shutil.copytree(ROOT / "examples/logs", home / "logs")
    return home


def as_its_user(home):
    return {"cwd": home, "env": {"HOME": str(home), "PATH": str(home / "venv/bin")}}


def uimeta(home, *arguments):
    return subprocess.run(["uimeta", *arguments], capture_output=True, text=True, input="", **as_its_user(home))


def test_the_wheel_serves_the_pages_and_their_files(home):
    port = free_port()
    with serving(["uimeta", "serve", "logs", "--port", str(port)], port, **as_its_user(home)) as server:
        assert server.api(f"/applications/{APP}/jobs").json()
        overview = server.client.get(f"/history/{APP}/overview/").text
        links = set(re.findall(r'(?:href|src)="(/[^"#&]*)"', overview))
        assert any(link.endswith(".css") for link in links)
        assert [link for link in links if not server.client.get(link, follow_redirects=True).is_success] == []
        assert "<svg" in server.client.get(f"/history/{APP}/SQL/execution/?id=1").text


def test_a_missing_extra_names_a_command_that_installs_it(home):
    assert uimeta(home, "convert", "logs").returncode == 0
    for arguments, package in ((["mcp"], "mcp>="), (["convert", "hdfs:///logs"], "hdfs-native>=")):
        assert package in uimeta(home, *arguments).stderr.partition("pip install")[2]
    query = "query", "--json", "select count(*) as runs from applications"
    command = uimeta(home, *query).stderr.partition("run: ")[2]
    subprocess.run(shlex.split(command), check=True, cwd=home)
    assert json.loads(uimeta(home, *query).stdout) == [{"runs": 4}]


@pytest.mark.parametrize(
    "command",
    [
        ["uimeta", "record", "--snapshots", "recorded", "--", "spark-submit", "job.py"],
        ["uimeta", "convert", "logs", "--master", "local"],
        ["python", "-c", "import uimeta; uimeta.cache.managed"],
    ],
    ids=["record", "convert", "cache"],
)
def test_what_needs_spark_names_the_command_for_pyspark(home, command):
    result = subprocess.run(command, capture_output=True, text=True, **as_its_user(home))
    assert result.returncode
    assert f"--python {home}/venv/bin/python pyspark" in result.stderr
