"""in-env, against a stand-in for the package manager alone."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, write

TOOLS = "bash cksum dirname uname ls mkdir touch rm chmod echo"


@pytest.fixture
def in_env():
    Path("bin").mkdir()
    for tool in TOOLS.split():
        Path("bin", tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(Path("bin").resolve()), "GRADFOLD_ENV": "env"}
    return lambda **more: subprocess.run(
        [ROOT / "in-env", "echo", "ran"], env=environment | more, capture_output=True, text=True
    )


def install(name):
    script = """\
        #!/usr/bin/env bash
        echo "$@" >>calls
        mkdir -p env/bin && echo '#!/usr/bin/env bash' >env/bin/python && chmod +x env/bin/python
        [[ -z ${INTERRUPT:-} ]]
    """
    os.chmod(write(f"bin/{name}", script), 0o755)  # noqa: PTH101


def test_says_how_to_get_a_package_manager(in_env):
    result = in_env()
    assert result.returncode and "micromamba" in result.stderr


@pytest.mark.parametrize("tool", ["micromamba", "mamba", "conda", "pixi"])
def test_recovers_from_an_interruption_then_is_silent(in_env, tool):
    install(tool)
    assert in_env(INTERRUPT="1").returncode
    assert in_env().stdout == "ran\n"
    result = in_env()
    assert (result.stdout, result.stderr) == ("ran\n", "")
    assert len(Path("calls").read_text().splitlines()) == 2


def test_spares_a_folder_that_is_not_its_own(in_env):
    install("conda")
    Path("env").mkdir()
    write("env/thesis.tex", "years of work")
    assert in_env().returncode and Path("env/thesis.tex").exists()
