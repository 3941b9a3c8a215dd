"""Lets `cutline caption` do its work in this process, with no Prefect server."""

from cutline.pipeline.job import Coordinator


def without_prefect(monkeypatch):
    def work(record, job, found):
        for files in found.shards(64):
            record.add(Coordinator(job).process(files, lambda _: None))

    monkeypatch.setattr("cutline.flows.caption._caption", work)
    monkeypatch.setattr("cutline.flows.engine.shards.start_early", lambda: None)
