"""Whatever a build fetches by name is pinned by hash."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from checks import locks

ROOT = Path(__file__).parent.parent
WORKFLOW = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())


@pytest.mark.parametrize("file", sorted(ROOT.glob("requirements/*.txt")), ids=lambda file: file.name)
def test_every_requirement_has_a_version_and_a_hash(file):
    lines = file.read_text().replace("\\\n", "").splitlines()
    assert lines
    assert [line for line in lines if not re.match(r"[\w.-]+==.* --hash=sha256:[0-9a-f]{64}$", line)] == []


def test_every_action_is_pinned_by_commit():
    used = [step["uses"] for job in WORKFLOW["jobs"].values() for step in job["steps"] if "uses" in step]
    assert used
    assert [action for action in used if not re.fullmatch(r"[\w/-]+@[0-9a-f]{40}", action)] == []


def test_the_job_that_signs_runs_no_script():
    signing = [job for job in WORKFLOW["jobs"].values() if "write" in job["permissions"].values()]
    assert signing == [WORKFLOW["jobs"]["attest"]]
    assert [step for step in signing[0]["steps"] if "run" in step] == []


def test_the_image_and_the_tests_share_one_pinned_base():
    base = WORKFLOW["jobs"]["test"]["container"]["image"]
    assert re.fullmatch(r"\S+@sha256:[0-9a-f]{64}", base)
    assert set(re.findall(r"^FROM (\S+)", (ROOT / "Containerfile").read_text(), re.M)) == {base, "base"}


@pytest.mark.parametrize("lock", ["runtime", "image", "build", "dev"])
def test_the_lock_is_complete(lock):
    """The other locks are not installed here. The targets that install them make the same check."""
    assert list(locks.gaps(locks.wanted(lock), locks.pins(lock))) == []


@pytest.mark.parametrize("name", ["pydantic", "pydantic-core", "psycopg-binary"])
def test_a_gap_is_found_at_any_depth_and_behind_an_extra(name):
    pinned = locks.pins("image")
    del pinned[name]
    gaps = set(locks.gaps(locks.wanted("image"), pinned))
    assert {re.match(r"[\w-]+", gap)[0] for gap in gaps} == {name}


def test_the_base_install_has_no_numpy():
    assert "numpy" not in locks.pins("image")


def test_pip_neither_resolves_nor_fetches_build_tools():
    recipes = subprocess.check_output(
        ["make", "--dry-run", "--always-make", "test", "bench", "sbom", "lock"], cwd=ROOT, text=True
    )
    files = [(ROOT / name).read_text() for name in ("Containerfile", "docs/supply-chain.md")]
    for text in (recipes, *files):
        installs = re.findall(r"pip (?:--python \S+ )?install .*", text)
        assert installs
        for install in installs:
            assert "--no-deps" in install
            assert re.search("--no-build-isolation|--only-binary :all:|--no-index", install)


def test_every_npm_package_has_a_hash_and_no_address():
    packages = json.loads((ROOT / "tests/node/package-lock.json").read_text())["packages"]
    del packages[""]
    assert packages
    assert [name for name, entry in packages.items() if "integrity" not in entry or "resolved" in entry] == []


@pytest.fixture
def set_up_machine(tmp_path):
    """Runs the script with only the named programs on PATH. Each prints how it was called."""

    def run(programs, user=1000):
        scripts = dict.fromkeys(programs.split(), 'echo "${0##*/} $*"')
        for name, script in {**scripts, "id": f"echo {user}", "uname": "echo Linux"}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "env").symlink_to(shutil.which("env"))
        script = ROOT / "checks/system-packages.sh"
        return subprocess.run(script, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    return run


def test_a_complete_machine_is_left_alone(set_up_machine):
    result = set_up_machine("apt-get sudo node npm pg_ctl pgbouncer chromium pgrep git bwrap")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(("user", "command"), [(0, "apt-get"), (1000, "sudo apt-get")])
def test_missing_programs_are_announced_and_then_installed(set_up_machine, user, command):
    result = set_up_machine("apt-get sudo node npm pg_ctl pgbouncer pgrep git", user)
    said, update, install = result.stdout.splitlines()
    assert said == f"The tests need: chromium bubblewrap. Installing them on this machine with {command}."
    assert update == f"{command} update -qq"
    assert install.endswith("apt-get install -qq --no-install-recommends chromium bubblewrap")


@pytest.mark.parametrize("programs", ["sudo", "apt-get"])
def test_without_apt_or_sudo_the_missing_programs_are_named(set_up_machine, programs):
    result = set_up_machine(programs)
    assert (result.returncode, result.stdout) == (1, "")
    assert "The tests need: nodejs npm postgresql pgbouncer chromium procps git bubblewrap." in result.stderr
