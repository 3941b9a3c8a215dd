import os
import sys

from cutline.storage import index


def test_on_macos_faiss_comes_after_torch_and_starts_no_threads(monkeypatch):
    import faiss

    order = []
    monkeypatch.setenv("KMP_DUPLICATE_LIB_OK", "")
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK")
    monkeypatch.setattr(faiss, "omp_set_num_threads", order.append)
    monkeypatch.setattr(index, "import_module", lambda name: order.append(name) or faiss)
    for system in ("linux", "darwin"):
        monkeypatch.setattr(sys, "platform", system)
        index.load_faiss()
        order.append(os.environ.get("KMP_DUPLICATE_LIB_OK"))
    assert order == ["faiss", None, "torch", "faiss", 1, "TRUE"]
