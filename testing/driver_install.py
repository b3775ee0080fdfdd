"""Builds the distribution for drivers, and installs it as a cluster's bootstrap script would."""

import subprocess
import sys
from platform import machine

from testing.support import ROOT

DRIVER_PROJECT = ROOT / "deploy" / "driver"


def install_driver(directory, *extras):
    """Returns a new virtual environment. It holds only wheels that run on glibc 2.17, and so on EMR 6's 2.26."""
    venv = directory / "venv"
    uv("build", "--wheel", "--out-dir", directory / "dist", DRIVER_PROJECT)
    uv("venv", "--no-project", "--python", sys.executable, venv)
    [wheel] = directory.glob("dist/*.whl")
    platform = f"--python-platform={machine()}-manylinux_2_17"
    options = ["--python", venv / "bin/python", "--only-binary=:all:", platform, "--compile-bytecode"]
    uv("pip", "install", *options, f"{wheel}[{','.join(extras)}]" if extras else wheel)
    return venv


def installed_bytes(venv):
    return sum(path.lstat().st_size for path in (venv / "lib").rglob("*") if path.is_file())


def uv(*arguments):
    subprocess.run(["uv", "--quiet", *arguments], check=True)
