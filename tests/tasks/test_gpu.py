"""The parts of the GPU path that a CPU can run, and then those that need CUDA."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from archives import Echo
from miniatures import write_photos

import cutline
from cutline import starter
from cutline.archive.changes import Pending
from cutline.configs.run import RunSettings
from cutline.formats.locations import Reader
from cutline.models.images import ImageEncoder, sample_pictures
from cutline.models.pixels import Framing
from cutline.models.spec import encoder_spec
from cutline.pipeline.reading import PhotoLoader
from cutline.pipeline.stage import Reads

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
ROWS = "SELECT path, caption FROM captions ORDER BY path"


def fits(monkeypatch, owner, method, most, size):
    real = getattr(owner, method)

    def limited(self, batch):
        if size(batch) > most:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return real(self, batch)

    monkeypatch.setattr(owner, method, limited)


@pytest.mark.parametrize(
    ("captioner", "owner", "method", "size"),
    [
        ("echo", ImageEncoder, "embed", len),
        ("echo", Echo, "caption", lambda batch: len(batch.sha256)),
        ("echo-pictures", Echo, "caption", lambda batch: len(batch.sha256)),
    ],
)
def test_running_out_of_memory_shrinks_the_batch_and_blames_no_photo(
    echo, sql, tmp_path, monkeypatch, captioner, owner, method, size
):
    job = (write_photos(tmp_path, 11), "--captioner", captioner, "--set", "run.batch_size=8")
    job += ("--set", "run.shard_size=10")
    with monkeypatch.context() as patch:
        fits(patch, owner, method, 0, size)
        stopped = echo(*job)
    assert stopped.status == 1 and "out of memory on a single photo" in stopped.err
    fits(monkeypatch, owner, method, 3, size)
    done = echo(*job)
    assert done.status == 0 and done.err.count("Out of memory") == 2
    assert len(sql(ROWS)) == 11 and sql("FROM failures") == []


def test_processes_frame_pictures_as_threads_do(miniature, tmp_path):
    (write_photos(tmp_path, 5) / "cut.jpg").write_bytes(b"\xff\xd8\xff\xe0 and no more")
    files = [Pending(str(path), "") for path in sorted(tmp_path.iterdir())]
    framing = Framing.of(encoder_spec(str(miniature.encoder)))

    reads = Reads(picture=framing.side, fit=framing.frame)

    def load(fit):
        loader = PhotoLoader(Reader(), lambda _: {"": replace(reads, fit=fit)}, 2, 4)
        return [(p.reason, p.pictures and p.pictures[""].tobytes()) for p in loader.load(files)]

    found = load(framing.frame)
    assert found == load(lambda picture: framing.frame(picture))  # As a plug-in's: on a thread.
    assert "JPEG" in found[0][0] and len(found[1][1]) == 3 * framing.side**2


def test_a_gpu_gets_larger_batches_unless_they_are_set():
    assert RunSettings().batch_on("cuda:1") > RunSettings().batch_on("cpu")
    assert RunSettings(batch_size=5).batch_on("cuda") == 5


@needs_cuda
def test_half_precision_on_a_gpu_gives_the_cpus_vectors():
    name, pictures = "google/siglip-base-patch16-224", sample_pictures()
    spec = encoder_spec(name)
    assert (spec.device, spec.precision) == ("cuda", "float16")
    on_gpu = ImageEncoder(spec).embed(pictures * 40)
    on_cpu = np.tile(ImageEncoder(encoder_spec(name, device="cpu")).embed(pictures), (40, 1))
    assert (on_gpu * on_cpu).sum(axis=1).min() > 0.995


@needs_cuda
@pytest.mark.parametrize("captioner", ["consensus", "meacap-plus", "meacap-tot"])
def test_a_gpu_writes_mostly_the_cpus_captions(captioner, sql, tmp_path, monkeypatch):
    cutline.caption(starter.PHOTOS, captioner, overrides={"run.device": "cpu"})
    on_cpu = sql(ROWS)
    assert cutline.caption(starter.PHOTOS, captioner, refresh=True).images_new == 0
    monkeypatch.setenv("CUTLINE_HOME", str(tmp_path / "another"))
    assert cutline.caption(starter.PHOTOS, captioner).provenance["device"] == "cuda"
    assert sum(row in on_cpu for row in sql(ROWS)) > len(on_cpu) / 2
