import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Two test processes share two cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The tests' meshes are so small that to optimise a form takes longer than all of its use.
CONFIGURATION = tempfile.TemporaryDirectory()
os.environ["XDG_CONFIG_HOME"] = CONFIGURATION.name
Path(CONFIGURATION.name, "dolfinx").mkdir()
Path(CONFIGURATION.name, "dolfinx", "dolfinx_jit_options.json").write_text(
    '{"cffi_extra_compile_args": ["-O0", "-g0", "-w", "-pipe"]}'
)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that both processes end together."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
