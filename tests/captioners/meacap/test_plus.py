import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cutline.flows.memory import build_memory

ODD = [f"A quokka naps under the old {thing} all day." for thing in ("cart", "shed", "pier")]


def remember(world, tmp_path, name, sampled):
    table = pa.table({"text": ODD}).replace_schema_metadata({"sampled": str(sampled).lower()})
    pq.write_table(table, tmp_path / "odd.parquet")
    build_memory(name, [tmp_path / "odd.parquet"], workspace=world.home, overrides=world.encoders)
    return {"memory": f"scenes,{name}"}


def test_a_written_sentence_wins_where_it_fits_better_than_any_generated_one(world, tmp_path):
    captioner = world.captioner("meacap-plus", remember(world, tmp_path, "written", False))
    assert captioner.caption(world.images(ODD[0]))[0].text in ODD


@pytest.mark.parametrize("name", ["meacap-plus", "consensus", "retrieval"])
def test_a_sampled_sentence_is_evidence_but_never_the_caption(world, tmp_path, name):
    settings = remember(world, tmp_path, "sampled", True) | {"consensus.neighbours": 2}
    (caption,) = world.captioner(name, settings).caption(world.images(ODD[0]))
    assert caption.evidence.retrieved[0].text == ODD[0]
    assert caption.text not in ODD
