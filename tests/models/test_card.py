"""Every captioner and trainer on a GPU, in half precision: a real one, or else the stand-in."""

from contextlib import nullcontext
from operator import eq

import numpy as np
import pytest
import torch
from card import Card, installed
from chat_server import ChatServer
from hub_miniatures import tiny_blip, tiny_chat, tiny_gemma, tiny_git, tiny_smol, tiny_vit_gpt2
from miniatures import photo, tiny_clip, tiny_resnet, write_photos
from released import GRAPHS, tiny_cbart, tiny_factual_parser, tiny_viecap
from scenes import SENTENCES, SMALL, scene_world
from toy_nic import toy_photos, train_toy

import cutline
from cutline.captioners.nic import measures
from cutline.captioners.nic.network import Ensemble
from cutline.captioners.registry import BUILT_IN
from cutline.errors import CutlineError
from cutline.flows import train
from cutline.language.graphs import read_graph
from cutline.language.parsers import load_parser
from cutline.models import towers
from cutline.models.images import ImageEncoder
from cutline.models.spec import encoder_spec
from cutline.models.texts import TextEncoder
from cutline.training import loop

pytestmark = pytest.mark.slow

PICTURES = [photo(seed, (160, 120)) for seed in range(4)]
BRIEF = {"fit.epochs": 2, "fit.batch_size": 48, "fit.validations": 2, "fit.device": "cuda"}
TAUGHT = "word3 word7 word1"


def gpu():
    return nullcontext() if torch.cuda.is_available() else installed(Card())


@pytest.fixture(scope="module")
def world():
    return scene_world()


@pytest.fixture(scope="module")
def models(world, tmp_path_factory):
    """By name, the folders of miniatures that the world lacks."""
    folder = tmp_path_factory.mktemp("models")
    makers = {"smol": tiny_smol, "viecap": tiny_viecap, "chat": tiny_chat, "gemma": tiny_gemma}
    makers |= {"blip": tiny_blip, "git": tiny_git, "vit-gpt2": tiny_vit_gpt2}
    made = {name: make(folder / name) for name, make in makers.items()}
    weights = torch.load((bart := tiny_cbart(folder / "bart", SENTENCES)) / "pytorch_model.bin")
    stock = {name: one for name, one in weights.items() if "classification" not in name}
    torch.save(stock, bart / "pytorch_model.bin")
    return {name: str(path) for name, path in (made | {"bart": bart}).items()}


@pytest.fixture(scope="module")
def taught(world, models, tmp_path_factory):
    """The adapter and the NIC `on-gpu`, trained there from photos."""
    photos = write_photos(tmp_path_factory.mktemp("taught"), 4)
    rows = "".join(f"{path.name},{TAUGHT}\n" for path in sorted(photos.iterdir()))
    (table := photos / "captions.csv").write_text(f"file,caption\n{rows}")
    settings = {"fit.epochs": 40, "fit.learning_rate": 0.01, "fit.device": "cuda"} | world.encoders
    with gpu():
        adapter = settings | {"decoder": models["smol"], "memory": "scenes"}
        train.train_adapter("on-gpu", table, overrides=adapter, workspace=world.home)
        nic = settings | {"network.width": 32, "min_count": 1}
        train.train_nic("on-gpu", table, overrides=nic, workspace=world.home)


CAPTIONERS = {
    "retrieval": {},
    "consensus": {},
    "meacap-tf": {"model": "{bart}"},
    "meacap-tot": {"model": "scenes"},
    "meacap-tot exact": {"model": "scenes", "fusion.mode": "exact", "fusion.candidates": 3},
    "meacap-invlm": {"model": "scenes"},
    "meacap-invlm viecap": {"model": "{viecap}", "invlm.max_tokens": 6},
    "meacap-mbr": {"model": "scenes", "mbr.samples": 4},
    "meacap-plus fast": {"model": "scenes"},
    "meacap-plus good": {"model": "{smol}", "vision.adapter": "on-gpu"},
    "meacap-plus tiles": {"model": "{smol}", "quality": "best", "vision.tiles": 2},
    "meacap-plus chat": {"model": "{chat}"},
    "api:served": {"api.url": "{url}"},
    "nic": {"model": "on-gpu"},
    "nic sample": {"model": "on-gpu", "nic.decoding": "sample"},
    **{f"hf:{{{kind}}}": {"hub.max_tokens": 4} for kind in ("gemma", "blip", "git", "vit-gpt2")},
    "hf:{chat} beams": {"hub.max_tokens": 4, "hub.beams": 2},
}


def test_every_built_in_captioner_is_tried():
    tried = {case.split()[0].partition(":")[0] for case in CAPTIONERS}
    assert tried == {name.partition(":")[0] for name in BUILT_IN}


@pytest.fixture
def describer(world, models, taught, graphs, monkeypatch):
    server = ChatServer()
    # A second try in float32 would hide a fault of half precision.
    monkeypatch.setattr("cutline.captioners.plan.Plan.in_float32", lambda _: None)

    def load(case, device, precision="auto"):
        chosen = {"captioner": case.split()[0], "memory": "scenes", "run.device": device}
        chosen |= world.encoders | CAPTIONERS[case] | {"encoder.precision": precision}
        pairs = [f"{k}={v}".format(**models, url=server.url) for k, v in chosen.items()]
        return cutline.Describer(overrides=pairs, workspace=world.home)

    yield load
    server.stop()


def alike(ours, theirs):
    """Whether most photos got the same caption, or failed alike."""
    texts = ([one.caption and one.caption.text for one in found] for found in (ours, theirs))
    return sum(map(eq, *texts)) > len(ours) / 2


@pytest.mark.parametrize("case", CAPTIONERS)
def test_a_captioner_writes_mostly_what_it_does_on_the_cpu(describer, capfd, case):
    on_cpu = describer(case, "cpu", "float32")(PICTURES)
    with gpu():
        in_half = describer(case, "cuda")(PICTURES)
        # Random weights leave every word to a near tie, which half precision would tip.
        is_random = case.startswith("hf:") or case.endswith(("tiles", "chat"))
        compared = describer(case, "cuda", "float32")(PICTURES) if is_random else in_half
    assert "failed" not in capfd.readouterr().err and "finite" not in repr(in_half)
    assert any(one.caption for one in in_half) and alike(compared, on_cpu)


@pytest.mark.parametrize(
    "case", ["consensus", "meacap-plus fast", "meacap-plus good", "meacap-tot", "nic", "hf:{git}"]
)
def test_more_photos_make_the_cpu_wait_for_the_card_no_more_often(describer, case):
    """Near copies, so that each batch takes about as many steps."""
    copies = [photo(0) for _ in range(32)]
    for at, picture in enumerate(copies):
        picture.putpixel((0, 0), (at, 0, 0))
    with installed(Card()) as card:
        describe, waits = describer(case, "cuda"), []
        for pictures in (copies[:2], copies[:2], copies):
            card.waits = 0
            describe(pictures)
            waits.append(card.waits)
    assert 0 < waits[2] < waits[1] + len(copies) / 2


@pytest.mark.parametrize(
    ("case", "capability", "kinds"),
    [
        ("meacap-plus good", (9, 0), {torch.float16}),
        ("hf:{gemma}", (9, 0), {torch.bfloat16}),
        ("hf:{gemma}", (7, 5), {torch.float16}),
    ],
)
def test_only_transformers_models_get_bfloat16_and_only_where_the_card_has_it(
    describer, case, capability, kinds
):
    with installed(Card(capability=capability)) as card:
        describer(case, "cuda")(PICTURES[:1])
    assert card.types - {torch.float32} == kinds and not torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("case", ["meacap-plus good", "meacap-plus tiles"])
@pytest.mark.parametrize("layer", ["encoder.layers.0.mlp.fc2", "layers.1.mlp.down_proj"])
def test_an_overflow_in_our_own_decoder_is_no_caption(describer, monkeypatch, case, layer):
    """Each is of SmolVLM's alone: its miniature is the only one that is 128 wide."""
    linear = towers.Weights.linear

    def overflowing(weights, name, x):
        found = linear(weights, name, x)
        return found * 1e4 * 1e4 if name.endswith(layer) and found.shape[-1] == 128 else found

    monkeypatch.setattr(towers.Weights, "linear", overflowing)
    with gpu():
        assert all(one.failure and not one.caption for one in describer(case, "cuda")(PICTURES[:2]))


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda x: x + torch.zeros(x.shape[-1], dtype=x.dtype), "same device"),
        (lambda x: x.new_tensor(x.numpy()), "to numpy"),
        (lambda x: x.float(), "(?i)dtype|scalar type"),
    ],
    ids=["made on the CPU", "NumPy", "float32 among halves"],
)
def test_the_stand_in_catches_a_mistake_that_the_cpu_lets_pass(
    describer, monkeypatch, mistake, error
):
    gelu = towers.tanh_gelu
    monkeypatch.setattr(towers, "tanh_gelu", lambda x: mistake(gelu(x)))
    assert describer("consensus", "cpu")(PICTURES[:1])[0].caption
    with installed(Card()), pytest.raises((RuntimeError, TypeError), match=error):
        describer("consensus", "cuda")(PICTURES[:1])


@pytest.mark.parametrize("make", [None, tiny_clip, tiny_resnet])
def test_an_encoder_gives_the_cpus_vectors(world, tmp_path, make):
    name = str(make(tmp_path)) if make else world.encoders["encoder.name"]

    def vectors(device):
        spec = encoder_spec(name, device=device)
        texts = [] if make is tiny_resnet else TextEncoder(spec).embed(SENTENCES[:4])
        return spec.precision, np.array([*ImageEncoder(spec).embed(PICTURES), *texts])

    _, on_cpu = vectors("cpu")
    with gpu():
        precision, on_gpu = vectors("auto")
    assert precision == "float16" and (on_gpu * on_cpu).sum(axis=1).min() > 0.999


def test_factuals_parser_runs(tmp_path):
    folder = str(tiny_factual_parser(tmp_path))
    with gpu():
        graphs = load_parser(folder, "cuda").parse(list(GRAPHS))
    assert graphs == [read_graph(graph) for graph in GRAPHS.values()]


@pytest.mark.parametrize("kind", ["cbart", "invlm", "parser"])
def test_a_model_of_text_learns_and_resumes(world, tmp_path, monkeypatch, capfd, kind):
    rows = [f'{s},"( {s.split()[2]} , on , {s.split()[-1][:-1]} )"' for s in SENTENCES]
    (table := tmp_path / "graphs.csv").write_text("\n".join(["caption,scene_graph", *rows]))
    source, settings = {
        "cbart": (world.corpus, SMALL),
        "invlm": (world.corpus, SMALL | world.encoders),
        "parser": (table, {"word_vectors": world.encoders["encoder.sentences"]}),
    }[kind]

    save, saves = loop._save, []

    def interrupted(*state):
        """Prefect tries the task again, which goes on from the checkpoint."""
        saves.append(save(*state))
        if len(saves) == 1:
            raise OSError

    monkeypatch.setattr(loop, "_save", interrupted)
    with gpu():
        card = getattr(train, f"train_{kind}")("new", [source], overrides=settings | BRIEF)
    (_, first), (_, last) = card.details["history"]
    assert last < first and "Resuming" in capfd.readouterr().err


def test_training_that_does_not_fit_names_the_cure(tmp_path):
    with installed(Card(gib=1e-4)), pytest.raises(CutlineError, match=r"lower fit\.batch_size"):
        train_toy(tmp_path / "nic", device="cuda")


def test_nic_learns_and_is_measured(tmp_path):
    photos = toy_photos(seed=2)
    with gpu():
        train_toy(tmp_path / "nic", device="cuda", precision="auto")
        ensemble = Ensemble.load([tmp_path / "nic"], "cuda")
        annotation, search = measures.rank(ensemble, photos, photos.vectors)
        assert measures.perplexity(ensemble, photos) < 2
        assert "dog" in measures.nearest_words(ensemble, 2)
    assert annotation.median == search.median == 1
