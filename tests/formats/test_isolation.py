"""A reader's process fails alone, starts anywhere, and ends with its parent."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import numpy as np
import psutil
import pytest

from cutline.formats.isolation import IsolatedProcess, ProcessDied, in_parent

START = "import os, sys\nfrom cutline.formats.isolation import IsolatedProcess\n"


def script(folder, text, **options):
    (path := folder / "script.py").write_text(START + text)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-P", path], cwd=folder, text=True, **pipes, **options)


def test_a_process_that_dies_amid_its_answer_is_noticed():
    def answer_half():
        from multiprocessing.connection import Connection

        def send(self, data):
            os.write(self.fileno(), (1000).to_bytes(4) + b"half")
            os._exit(7)

        Connection.send_bytes = send

    with pytest.raises(ProcessDied, match="status 7"):
        IsolatedProcess().call(answer_half, 100)


def test_a_process_has_its_parent_work_on_arrays_and_gets_its_errors():
    large, small = np.arange(100_000).reshape(100, -1).T, np.arange(3)

    def work():
        doubled, pid = in_parent(lambda: (np.multiply(large, 2, out=large), os.getpid()))
        try:
            in_parent(partial(open, "/no/such/file"))
        except FileNotFoundError:
            return doubled + 1, small, pid

    with closing(IsolatedProcess()) as process:
        found, same, pid = process.call(work, 100)
        assert (found == 2 * large + 1).all() and (same == small).all() and pid == os.getpid()
        with pytest.raises(ZeroDivisionError):
            process.call(lambda: 1 / 0, 100)
        assert process.call(int, 100) == 0


def test_a_process_that_cannot_start_blames_no_file():
    with pytest.raises(ProcessDied) as died:
        IsolatedProcess(["no_such_module"]).call(int, 100)
    assert not died.value.started


def test_a_process_imports_no_large_library_and_leaves_the_environment_alone():
    before = dict(os.environ)
    with closing(IsolatedProcess(["cutline.pipeline.decoders"])) as process:
        modules = process.call(partial(eval, "set(__import__('sys').modules)"), 100)
    assert not modules & {"numpy", "torch", "pyarrow"} and dict(os.environ) == before


@pytest.mark.parametrize("daemon", [True, False])
def test_a_worker_of_multiprocessing_may_start_one_and_exit(tmp_path, daemon):
    text = f"""
import multiprocessing
kept = []
def work():
    kept.append(IsolatedProcess())
    print(kept[0].call(lambda: 42, 100), multiprocessing.current_process().daemon)
multiprocessing.get_context("fork").Process(target=work, daemon={daemon}).start()
multiprocessing.active_children()[0].join()
"""
    assert script(tmp_path, text).communicate(timeout=100) == (f"42 {daemon}\n", "")


def test_ctrl_c_spares_a_process_that_is_starting_and_the_folder_is_not_imported(tmp_path):
    for name in ("random", "signal", "json"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    text = """
import signal, time
signal.signal(signal.SIGINT, lambda *_: None)
process = IsolatedProcess()
for _ in range(20):
    os.killpg(0, signal.SIGINT)
    time.sleep(0.01)
print(process.call(lambda: 42, 100))
"""
    assert script(tmp_path, text, start_new_session=True).communicate(timeout=100) == ("42\n", "")


def test_no_process_outlives_a_killed_parent(tmp_path):
    text = "process = IsolatedProcess()\nprint(process.call(os.getpid, 100), flush=True)\ninput()"
    parent = script(tmp_path, text)
    child = psutil.Process(int(parent.stdout.readline()))
    parent.send_signal(signal.SIGKILL)
    # The pipes close only when the helpers that clean up have gone, and they go after the child.
    assert parent.communicate(timeout=100) == ("", "")
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_an_interrupt_ends_the_work_in_hand():
    process = IsolatedProcess()
    process.call(int, 100)
    threading.Timer(0.1, process.interrupt).start()
    with pytest.raises(ProcessDied, match="Terminated"):
        process.call(partial(time.sleep, 600), 600)
