#!/usr/bin/env python3
"""build_dist.py HOME: writes the sdist and the self-contained wheel to dist/.

The wheel is built from the sdist, with the compiler and libraries of environment.yml as conda-forge has them for
glibc 2.28. That environment is kept in HOME.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GLIBC = "2.28"
BUNDLED = ("isa-l", "jansson", "libevent", "libsqlite", "xxhash", "yaml", "zstd")


def make_environment(prefix: Path) -> None:
    wanted, made_from = ROOT / "environment.yml", prefix / "environment.yml"
    if made_from.exists() and made_from.read_bytes() == wanted.read_bytes():
        return
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        sys.exit("make dist needs micromamba, mamba or conda on PATH")
    shutil.rmtree(prefix, ignore_errors=True)
    command = [conda, "env", "create", "--yes", "--quiet", "--prefix", str(prefix), "--file", str(wanted)]
    subprocess.run(command, check=True, env={**os.environ, "CONDA_OVERRIDE_GLIBC": GLIBC})
    keep_licenses(prefix)
    shutil.copy(wanted, made_from)


def keep_licenses(prefix: Path) -> None:
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        texts = Path(package["link"]["source"], "info", "licenses")
        if package["name"] in BUNDLED and package["license"] not in ("blessing", "Unlicense"):
            shutil.copytree(texts, prefix / "bundled-licenses" / package["name"])


def build(prefix: Path, folder: str) -> None:
    tools = Path(sys.executable).parent
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(prefix / "bin"), str(tools), os.environ["PATH"]]),
        "CC": str(prefix / "bin" / "cc"),
        "PKG_CONFIG_LIBDIR": str(prefix / "lib" / "pkgconfig"),
        "PKG_CONFIG_PATH": "",
    }
    bundle = f"-Ccmake.define.STEPSCOPE_BUNDLED_LICENSES={prefix / 'bundled-licenses'}"
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, bundle, str(ROOT)]
    built = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if built.returncode:
        sys.exit(built.stdout)

    (wheel,), (sdist,) = Path(folder).glob("*.whl"), Path(folder).glob("*.tar.gz")
    tag = f"manylinux_{GLIBC.replace('.', '_')}_{platform.machine()}"
    repair = ["repair", "--plat", tag, "--only-plat", "--ldpaths", str(prefix / "lib"), "-w", str(ROOT / "dist")]
    subprocess.run([sys.executable, "-m", "auditwheel", *repair, str(wheel)], check=True, env=environment)
    shutil.copy(sdist, ROOT / "dist")


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    make_environment(prefix)
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        build(prefix, folder)
    print(*sorted((ROOT / "dist").iterdir()), sep="\n")


if __name__ == "__main__":
    main()
