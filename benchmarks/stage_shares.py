"""What a photo costs at `--quality fast`, in the process that holds the models.

OMP_NUM_THREADS=1 python benchmarks/stage_shares.py PHOTOS --count 256

A GPU would take over the models' calls. The rest of this process's CPU time is what starves it.
"""

import tempfile
import time
from collections import Counter
from pathlib import Path

import typer

from cutline.archive.changes import Pending, Scope
from cutline.captioners.meacap import invlm
from cutline.configs.choices import Choices
from cutline.language.parsers import Tagger
from cutline.models import texts
from cutline.models.images import ImageEncoder
from cutline.pipeline.captioning import archive_stages
from cutline.pipeline.choices import resolve
from cutline.pipeline.job import Job, Worker
from cutline.storage.index import VectorIndex
from cutline.storage.workspace import Workspace

MODELS = {
    "image tower": [(ImageEncoder, "_features")],
    "memory search": [(VectorIndex, "search")],
    "parser": [(Tagger, "encode"), (Tagger, "relate")],
    "Sentence-BERT": [(texts, "bert_sum")],
    "beam search": [(invlm, "beam_search")],
}
WARM_UP = 32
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


def main(photos: Path, count: int = 256, batch: int = 128) -> None:
    paths = sorted(photos.resolve().glob("*.jpg"))[: WARM_UP + count]
    files = [Pending(str(path), "") for path in paths]
    for model, calls in MODELS.items():
        for owner, name in calls:
            clock(model, owner, name)
    with tempfile.TemporaryDirectory() as folder:
        chosen = Choices(quality="fast", overrides={"run.batch_size": batch, "run.device": "cpu"})
        settings, home = resolve(chosen).settings, Workspace.open(folder).create()
        job = Job(home, Scope("timed", archive=True), settings.run, archive_stages(settings, home))
        worker = Worker(job)
        worker.process(files[:WARM_UP], lambda _: None)
        spent.clear()
        began = time.process_time()
        tally = worker.process(files[WARM_UP:], lambda _: None)
        spent["outside the models"] = time.process_time() - began - spent.total()
    for name, seconds in spent.items():
        print(f"{name}: {1000 * seconds / tally['caption made']:.2f} ms of CPU time a photo")


if __name__ == "__main__":
    typer.run(main)
