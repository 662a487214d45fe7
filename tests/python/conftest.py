import sys

import pytest
from support import SITE

# For the tests that import the package under test.
sys.path.insert(0, str(SITE))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, with a cache of its own and no launcher's variables."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for name in ("PYTHONPATH", "RANK", "WORLD_SIZE", "SLURM_PROCID", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
