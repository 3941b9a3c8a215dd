import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutline.errors import UsageError
from cutline.formats.corpora import check_corpus, read_corpus

SENTENCES = ["a dog on the sand", '"Open", says a café sign', "a dog on the sand"]
QUOTED = ['"{}"'.format(sentence.replace('"', '""')) for sentence in SENTENCES]


def lines(pattern, values=SENTENCES):
    return "".join(pattern.format(n=n, text=text) + "\n" for n, text in enumerate(values))


def karpathy(*splits):
    images = [{"split": split, "sentences": [{"raw": text}]} for split, text in splits]
    return json.dumps({"images": images})


LAYOUTS = {
    "plain.txt": lines("  {text} \n"),
    "kaggle.txt": "image,caption\n" + lines("{n}.jpg,{text}", QUOTED),
    "one-column.csv": "Caption\n" + lines("{text}", QUOTED),
    "typed.csv": "caption\n" + lines("{text}"),
    "no-header.csv": lines("{text},,", QUOTED),
    "conceptual.tsv": lines("{text}\thttp://example.org/{n}.jpg"),
    "flickr.token": lines("{n}.jpg#0\t{text}"),
    "flickr-excel.token": "Captions\n" + lines("{n}.jpg#0;{text}", QUOTED),
    "flickr-spaces.token": lines("{n}.jpg#0 {text}"),
    "flickr30k.csv": "image_name| comment_number| comment\n" + lines("{n}.jpg| 0| {text}"),
    "objects.jsonl": "\n".join(json.dumps({"id": 1, "text": text}) for text in SENTENCES),
    "strings.jsonl": "\n".join(map(json.dumps, SENTENCES)),
    "strings.json": json.dumps(SENTENCES),
    "coco.json": json.dumps(
        {"images": [{"id": 1}], "annotations": [{"caption": text} for text in SENTENCES]}
    ),
    "karpathy.json": karpathy(
        ("test", "held out"),
        *zip(("train", "restval", "train"), SENTENCES, strict=True),
        ("val", "too"),
    ),
}


@pytest.fixture
def read(tmp_path):
    def texts(name, content, column=None, encoding="utf-8"):
        (tmp_path / name).write_text(content, encoding=encoding)
        assert check_corpus(tmp_path / name, column) is None
        return [text for batch in read_corpus(tmp_path / name, column) for text in batch.texts]

    return texts


def write_parquet(path, texts, embedding, **metadata):
    table = pa.table({"text": texts, "embedding": embedding})
    pq.write_table(table.replace_schema_metadata(metadata), path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_sentences(read, name, encoding):
    assert read(name, LAYOUTS[name], encoding=encoding) == SENTENCES


@given(st.lists(st.text("ab ,;|\"'[{é", max_size=30).map("a {}".format), min_size=1, max_size=8))
def test_plain_lines_are_never_split(read, sentences):
    assert read("a.txt", "\n".join(sentences)) == [" ".join(s.split()) for s in sentences]


def test_a_sentence_that_lists_a_columns_name_is_no_header(read):
    sentences = ["[ photo ] logo, text, map", "a dog", "a cat"]
    assert read("a.txt", "\n".join(sentences)) == sentences


def test_a_column_is_chosen_by_name_or_by_number(read):
    rows = "a big dog,ein großer Hund\na big cat,eine große Katze\n"
    german = ["ein großer Hund", "eine große Katze"]
    assert read("a.csv", f"text,Bild Text\n{rows}", "bild_text") == german
    assert read("a.csv", rows, "2") == german


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", " \n\n", "holds no sentences"),
        ("a.csv", "image,caption\n1.jpg,\n", "holds no sentences"),
        ("a.json", karpathy(("test", "a dog")), "holds no sentences"),
        ("a.json", karpathy(("tain", "a dog")), "image 1 is not in Karpathy's layout"),
        ("a.token", "1.jpg#0\ta dog\nthat runs\n1.jpg#1\ta dog\n", "line 2 is not"),
        ("a.json", "a dog\n", "not valid JSON"),
        ("a.csv", "id,Bildtext,x\n1,ein Hund,\n2,eine Kuh,y\n", "'Bildtext', 'x'.\n.*--column"),
        ("a.csv", "a big dog,ein Hund\na big cat,eine Katze\n", "no column"),
    ],
)
def test_an_unusable_corpus_is_refused(read, name, content, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read(name, content)


@pytest.mark.parametrize("kind", [pa.list_(pa.int8(), 2), pa.large_list(pa.float32())])
def test_vectors_stay_beside_their_sentences_when_blanks_are_dropped(tmp_path, kind):
    embedding = pa.array([[3, 4], [1, 1], [0, 0], [-128, 0]] * 1000, kind)
    texts = ["a  dog", " ", None, "a cat"] * 1000
    path = write_parquet(tmp_path / "a", texts, embedding, encoder="x/y", sampled="true")
    batches = list(read_corpus(path))
    assert check_corpus(path) == "x/y"
    assert len(batches) > 1 and all(batch.sampled for batch in batches)
    assert [text for batch in batches for text in batch.texts] == ["a dog", "a cat"] * 1000
    vectors = np.concatenate([batch.vectors for batch in batches])
    np.testing.assert_allclose(vectors, [[0.6, 0.8], [-1, 0]] * 1000, atol=1e-6)


@pytest.mark.parametrize("bad", [None, [1.0], [0.0, 0.0], [np.nan, 1.0], [None, 1.0]])
def test_a_bad_vector_is_refused_by_its_row(tmp_path, bad):
    path = write_parquet(tmp_path / "a", ["a", "", "b", "c"], [[1.0, 0.0]] * 3 + [bad])
    with pytest.raises(UsageError, match="row 4: the embedding"):
        check_corpus(path)


@pytest.mark.parametrize("form", ["txt", "csv", "json"])
def test_a_corpus_is_never_held_whole(tmp_path, form):
    sentences = ["a" * 400] * 25_000
    path = tmp_path / f"large.{form}"
    coco = {"annotations": [{"caption": sentence} for sentence in sentences]}
    path.write_text(json.dumps(coco) if form == "json" else "\n".join(sentences))
    tracemalloc.start()
    count = sum(len(batch.texts) for batch in read_corpus(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(sentences)
    assert peak < path.stat().st_size / 2


def test_public_corpora_are_read_whole(shared_data):
    for name, count in [
        ("flickr8k/Flickr8k.token.txt", 40_460),
        ("text/cc3m-validation.txt", 15_833),
    ]:
        assert sum(len(batch.texts) for batch in read_corpus(shared_data / name)) == count
    vectors = shared_data / "vectors/coco-captions-40k.parquet"
    assert check_corpus(vectors) == "google/siglip-base-patch16-224"
