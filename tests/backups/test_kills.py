import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It forks.")
def test_killed_backups_amid_a_run_and_decisions_lose_nothing():
    # The fork server finds what to import ahead only on this path.
    path = os.pathsep.join(filter(None, [str(BENCHMARKS), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, BENCHMARKS / "backup_kills.py", "--kills", "3"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "3 backups killed" in done.stdout
