"""What a photo costs at `--quality fast`, in CPU time of the process that holds the models.

OMP_NUM_THREADS=1 python benchmarks/stage_shares.py PHOTOS --feeders 0
OMP_NUM_THREADS=1 python benchmarks/stage_shares.py PHOTOS --feeders 1

A GPU would take over the models' calls. The rest of this process's time is what starves it.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import typer
from throughput import warm_pipeline

from cutline.archive.changes import Scope
from cutline.captioners.meacap import invlm
from cutline.configs.choices import Choices
from cutline.language.parsers import Tagger
from cutline.models import texts
from cutline.models.images import ImageEncoder
from cutline.pipeline.captioning import archive_stages
from cutline.pipeline.choices import resolve
from cutline.pipeline.job import Job
from cutline.storage.index import DeviceIndex
from cutline.storage.workspace import Workspace

MODELS = {
    "image tower": [(ImageEncoder, "_features")],
    "memory search": [(DeviceIndex, "search")],
    "parser": [(Tagger, "encode"), (Tagger, "relate")],
    "Sentence-BERT": [(texts, "bert_sum")],
    "beam search": [(invlm, "beam_search")],
}
spent: Counter[str] = Counter()


def clock(model: str, owner: object, name: str) -> None:
    call = getattr(owner, name)

    def timed(*arguments: object, **options: object) -> object:
        began = time.thread_time()
        try:
            return call(*arguments, **options)
        finally:
            spent[model] += time.thread_time() - began

    setattr(owner, name, timed)


def others_seconds() -> float:
    return sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))


def main(photos: Path, count: int = 256, batch: int = 128, feeders: int = 0) -> None:
    paths = sorted(photos.resolve().glob("*.jpg"))[:count]
    for model, calls in MODELS.items():
        for owner, name in calls:
            clock(model, owner, name)
    run = {"run.batch_size": batch, "run.device": "cpu", "run.feeders": feeders}
    settings = resolve(Choices(quality="fast", overrides=run)).settings
    with tempfile.TemporaryDirectory() as folder:
        home = Workspace.open(folder).create()
        job = Job(home, Scope("timed", archive=True), settings.run, archive_stages(settings, home))
        with warm_pipeline(job, len(paths)) as process:
            spent.clear()
            others, began = others_seconds(), time.process_time()
            process(paths)
            spent["outside the models"] = time.process_time() - began - spent.total()
            spent["in feeders and decoders"] = others_seconds() - others
    for name, seconds in spent.items():
        print(f"{name}: {1000 * seconds / len(paths):.2f} ms a photo")


if __name__ == "__main__":
    typer.run(main)
