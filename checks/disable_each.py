"""Disable each check in turn, in a copy of the checkout, and confirm that a test fails.

    python checks/disable_each.py [--only REGEX] [pytest's arguments]

Without its check, a test does what it expects to be refused. So the tests get a network that has
only loopback, and can write nowhere but in the copy. That needs Linux and bubblewrap.
The tests that start a sandbox of their own do not pass in there, and are left out of the count.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from disable_sites import add_switches

ROOT = Path(__file__).resolve().parent.parent
AREAS = (
    "flow",
    "controls",
    "confine",
    "tools",
    "runtime",
    "content",
    "policy",
    "gateway",
    "server",
    "workflows",
    "integrations",
    "everywhere",
)


def confined(copy: Path) -> list[str]:
    files = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--tmpfs", "/run", "--tmpfs", "/tmp"]  # noqa: S108
    for folder in (sys.prefix, sys.base_prefix):
        files += ["--ro-bind", folder, folder]
    files += ["--bind", str(copy), str(copy), "--chdir", str(copy)]
    return [
        str(ROOT / "checks/loopback-only.sh"),
        *files,
        "--unshare-pid",
        "--proc",
        "/proc",
        "--die-with-parent",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="the checks whose file:line matches this")
    options, tests = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("src", "tests", "benchmarks", "checks", "docs", "examples"):
            shutil.copytree(ROOT / name, copy / name, symlinks=True)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, copy)
        sites = add_switches(copy / "src" / "checkrein")
        chosen = {site: source for site, source in sites.items() if re.search(options.only, site)}
        (copy / "sites.json").write_text(json.dumps(chosen))
        (copy / "home").mkdir()
        print(f"{len(chosen)} checks", flush=True)
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(copy / "home"),
            "PYTHONPATH": f"{copy / 'src'}:{copy / 'checks'}",
        }
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "disable_plugin"]
        tests = tests or [f"tests/{area}" for area in AREAS]
        return subprocess.run([*confined(copy), *pytest, *tests], env=environment).returncode  # noqa: S603


if __name__ == "__main__":
    sys.exit(main())
