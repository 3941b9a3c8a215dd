"""`cutline doctor` on a machine with a GPU, which is the stand-in."""

import pytest
import torch
from card import NAME, Card, installed
from scenes import scene_world

from cutline import diagnosis
from cutline.captioners.qualities import DECODER
from cutline.models import devices, images
from cutline.storage.index import DeviceIndex


@pytest.fixture
def doctor(cli, monkeypatch):
    monkeypatch.setattr(diagnosis, "find_java", lambda: None)
    world = scene_world()
    chosen = world.encoders | {"memory": "scenes", "model": "scenes"}

    def run(*more, card=None):
        pairs = [*(f"{key}={value}" for key, value in chosen.items()), *more]
        with installed(card or Card(gib=24)):
            return cli("doctor", "--workspace", world.home, *(f"--set={pair}" for pair in pairs))

    return run


def test_a_sound_card_passes_and_is_described(doctor):
    seen = doctor()
    assert seen.status == 0, seen.out
    assert f"{NAME}, with 24.0 GiB free" in seen.out and "photos a second" in seen.out
    assert "meacap-plus at fast in float16: 7 of 7 captions are the CPU's" in seen.out


def test_wrong_vectors_in_half_precision_fail_and_the_cure_works(doctor, monkeypatch):
    pool = images.siglip_pool
    monkeypatch.setattr(
        images, "siglip_pool", lambda w, x: pool(w, x).roll(int(x.dtype == torch.float16), 1)
    )
    seen = doctor()
    assert seen.status == 1 and "--set encoder.precision=float32" in seen.out
    assert doctor("encoder.precision=float32").status == 0


def test_other_captions_from_the_same_vectors_fail(doctor, monkeypatch):
    search = DeviceIndex.search
    monkeypatch.setattr(DeviceIndex, "search", lambda self, queries, _: search(self, -queries, 9))
    seen = doctor("encoder.precision=float32")
    assert seen.status == 1 and "agree to 1.0000" in seen.out and "nvidia-smi" in seen.out


def test_a_card_that_raises_errors_fails_with_the_cause(doctor, monkeypatch):
    def no_kernel(*_):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(images, "siglip_pool", no_kernel)
    seen = doctor()
    assert seen.status == 1 and "no kernel image" in seen.out and "nvidia-smi" in seen.out


def test_a_full_card_fails_with_the_cure(doctor):
    seen = doctor(card=Card(gib=1e-5))
    assert seen.status == 1 and "out of memory" in seen.out and "other programs" in seen.out


def test_fast_is_tried_in_place_of_a_served_model(doctor, monkeypatch):
    def stop(settings, *_, **__):
        raise RuntimeError(f"tried {settings.captioner} at {settings.quality}")

    monkeypatch.setattr(diagnosis, "_sample_run", stop)
    seen = doctor("captioner=api:served", "api.url=http://127.0.0.1:1/v1", "quality=good")
    assert "tried meacap-plus at fast" in seen.out


@pytest.mark.real_models(DECODER)
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("quality", ["fast", "good"])
def test_a_real_card_passes_with_the_real_models(cli, quality):
    seen = cli("doctor", "--set", f"quality={quality}")
    assert seen.status == 0 and f"at {quality} in float16" in seen.out, seen.out


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_clusters_gpus_need_not_be_in_this_machine():
    found = diagnosis.doctor(overrides={"run.ray": "head:6379", "run.device": "cuda"})
    (device,) = (one for one in found if one.subject == "device")
    assert device.level == "ok" and "each node" in device.detail


def test_a_gpu_that_torch_was_not_built_for_is_a_warning(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setenv("CUTLINE_DEVICE", "")
    monkeypatch.setattr(devices, "_resolved", devices._resolved.__wrapped__)
    found = diagnosis.doctor(overrides={"quality": "fast"})
    assert any(one.level == "warning" and "for CPUs only" in one.detail for one in found)
