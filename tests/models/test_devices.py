"""Choosing a device, with torch's answers about the hardware made up."""

import pytest
import torch

from cutline.configs.run import RunSettings
from cutline.errors import UsageError
from cutline.flows.engine.cluster import reservation
from cutline.models import devices
from cutline.models.devices import resolve_device, resolve_precision, run_device, use_device

BUILT_FOR = ["sm_75", "sm_80", "sm_90a", "sm_100"]


@pytest.fixture
def machine(monkeypatch):
    def have(*cards, built_for=BUILT_FOR, driver_fits=True, apple=False, for_cuda=True):
        monkeypatch.setattr(devices, "_has_driver", lambda: bool(cards or apple))
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: for_cuda)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards) * for_cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_fits)
        monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", "card {}".format)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: apple)
        devices._resolved.cache_clear()

    monkeypatch.setenv("CUTLINE_DEVICE", "")
    monkeypatch.setenv("PATH", "")  # So there is no nvidia-smi.
    yield have
    devices._resolved.cache_clear()


@pytest.mark.parametrize(
    ("cards", "build", "chosen"),
    [
        ([], {}, "cpu"),
        ([(8, 6)], {}, "cuda"),
        ([(6, 1)], {}, "cpu"),
        ([(6, 1), (9, 0)], {}, "cuda:1"),
        ([(12, 0)], {}, "cpu"),
        ([(12, 0)], {"built_for": ["sm_80", "compute_90"]}, "cuda"),
        ([(9, 4)], {"built_for": ["gfx942"]}, "cuda"),
        ([(8, 6)], {"driver_fits": False}, "cpu"),
    ],
)
def test_auto_takes_a_card_only_if_torch_can_run_on_it(machine, capfd, cards, build, chosen):
    machine(*cards, **build)
    assert resolve_device("auto") == chosen
    assert ("does not work with" in capfd.readouterr().err) == bool(cards and chosen == "cpu")
    if chosen != "cuda":
        with pytest.raises(UsageError, match="does not work with" if cards else "not available"):
            resolve_device("cuda")


@pytest.mark.parametrize("cards", [[], [(9, 0)]])
def test_a_torch_for_cpus_is_named_only_on_a_machine_with_a_gpu(machine, capfd, cards):
    machine(*cards, for_cuda=False)
    assert resolve_device("auto") == "cpu"
    assert ("for CPUs only" in capfd.readouterr().err) == bool(cards)
    with pytest.raises(UsageError, match="for CPUs only" if cards else "not available"):
        resolve_device("cuda")


def test_a_card_needs_no_c_compiler_though_torch_was_imported_first(machine):
    triton = pytest.importorskip("torch.backends.python_native").triton
    triton.enabled = True
    machine((9, 0))
    assert resolve_device("auto") == "cuda" and not triton.enabled


def test_apples_gpu_is_used_in_the_cpus_precision_but_not_under_ray(machine):
    machine(apple=True)
    assert resolve_device("auto") == "mps" and resolve_precision("auto", "mps") == "float32"
    assert run_device(RunSettings(ray="local")) == "cpu"


def test_the_gpu_deployments_variable_insists_on_cuda(machine, monkeypatch):
    machine()
    monkeypatch.setenv("CUTLINE_DEVICE", "cuda")
    with pytest.raises(UsageError, match="not available"):
        run_device(RunSettings())
    assert run_device(RunSettings(ray="head:1")) == "cuda" and resolve_device("cpu") == "cpu"
    monkeypatch.setenv("CUTLINE_DEVICE", "gpu")
    with pytest.raises(UsageError, match=r"'gpu' in \$CUTLINE_DEVICE"):
        resolve_device("auto")


def test_a_worker_with_a_card_keeps_to_the_device_of_its_run(machine):
    machine((9, 0))
    assert run_device(RunSettings(ray="auto")) == "cuda"
    use_device("cpu")
    assert run_device(RunSettings(ray="auto")) == "cpu"


@pytest.mark.parametrize(
    ("nodes", "share", "workers"),
    [
        ([(16, 1)], 0.125, 8),
        ([(64, 1)], 0.125, 8),
        ([(16, 4)], 0.5, 8),
        ([(12, 2), (8, 0)], 0.3333, 6),
        ([(16, 5)], 1, 5),
        ([(4, 8)], 1, 2),
        ([(16, 1), (16, 2)], 0.25, 12),
    ],
)
def test_rays_workers_take_shares_that_reach_every_card(nodes, share, workers):
    assert reservation(nodes, RunSettings(ray="auto", device="cuda")) == (2, share, workers)
