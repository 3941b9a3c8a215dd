"""What a run's settings come to, what a folder keeps of them, and which captions then serve."""

from dataclasses import replace

import archives
import pytest
from miniatures import write_photos
from unorchestrated import without_prefect

import cutline
from cutline.archive.saved import Folders
from cutline.archive.sources import Source
from cutline.captioners.plan import plan_captioning
from cutline.captioners.qualities import with_preset
from cutline.captioners.registry import BUILT_IN
from cutline.configs.choices import Choices
from cutline.configs.settings import Settings
from cutline.errors import UsageError
from cutline.pipeline.captioning import archive_stages
from cutline.pipeline.choices import resolve
from cutline.storage.recipes import Recipe


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, ("good", 4, "quick")),
        ({"quality": "best"}, ("best", 8, "quick")),
        ({"quality": "best", "overrides": ["vision.candidates=2"]}, ("best", 2, "quick")),
        ({"model": "starter"}, ("fast", None, "quick")),
        ({"model": "starter,someone/large-model"}, ("good", 4, "quick")),
        ({"captioner": "api:big", "model": "starter"}, ("good", 4, "quick")),
        ({"captioner": "consensus"}, (None, None, "auto")),
        ({"overrides": {"encoder.precision": "float32"}}, ("good", 4, "float32")),
    ],
)
def test_a_quality_fills_in_only_what_was_left_open(choices, expected):
    settings = with_preset(resolve(Choices(**choices)).settings)
    assert (settings.quality, settings.vision.candidates, settings.encoder.precision) == expected


def test_only_what_was_given_is_chosen_and_what_is_given_now_wins():
    first = resolve(Choices(quality="best", ocr_all=True, overrides=["plus.beams=8"])).chosen
    assert first == {
        "quality": "best",
        "stages": ["keywords", "text"],
        "plus": {"beams": 8},
        "plugins": {"text": {"all": True}},
    }
    second = resolve(Choices(quality="fast", without=["keywords"]), first)
    assert second.chosen == first | {"quality": "fast", "stages": ["text"]}
    assert second.kept == {"plus.beams": 8, "plugins.text.all": True}
    assert resolve(Choices(reset=True), first).chosen == {}


def test_another_captioner_starts_without_the_last_ones_model_and_quality():
    earlier = {"quality": "best", "style": "alt", "model": ["mine"], "memory": ["own"]}
    chosen = resolve(Choices("consensus"), earlier).chosen
    assert chosen == {"captioner": "consensus", "memory": ["own"]}
    with pytest.raises(UsageError, match="consensus has no --quality"):
        resolve(Choices("consensus", quality="best"))


def test_an_earlier_choice_that_has_gone_says_how_to_drop_it():
    with pytest.raises(UsageError, match=r"Unknown captioner.*captioner=gone\. --reset"):
        resolve(Choices(), {"captioner": "gone"})
    assert resolve(Choices(reset=True), {"captioner": "gone"}).settings.quality == "good"


def test_classic_is_refused_with_the_step_to_take(cli, tmp_path):
    refused = cli("caption", write_photos(tmp_path, 1), "--quality", "classic")
    assert refused.status == 2 and "Use --quality fast" in refused.err


@pytest.mark.real_models("HuggingFaceTB/SmolVLM-500M-Instruct")
def test_bare_settings_mean_the_captioner_that_users_get(workspace):
    bare, users = (plan_captioning(s, workspace) for s in (Settings(), resolve(Choices()).settings))
    assert bare.recipe == users.recipe and bare.model_label.startswith("good:")


def test_a_path_has_the_latest_choices_of_itself_or_a_folder_above_it(workspace):
    for source, quality in [("/a/old", "best"), ("/a", "fast"), ("/a/new", "good"), ("/b", "best")]:
        Folders(workspace).remember([source], {"quality": quality, "run": {"device": "cuda"}})
    folders = Folders(workspace)
    for source, quality in [("/a/old", "fast"), ("/a/*.jpg", "fast"), ("/a/new/x.zip!/1", "good")]:
        assert folders.choices(source) == {"quality": quality}
    assert folders.choices("/ab") is None
    a, b, new = (Source("folder", path) for path in ("/a", "/b", "/c"))
    assert folders.groups([a, new]) == [({"quality": "fast"}, [a, new])]
    assert [choices.get("quality") for choices, _ in folders.groups([a, b, new])] == [
        *("fast", "best", None)
    ]


@pytest.mark.parametrize(
    ("then", "now", "serves"),
    [
        (({}, {"beams": 16}), ({}, {"beams": 32}), True),
        (({}, {"beams": 16}), ({"beams": 16}, {}), True),
        (({"beams": 32}, {}), ({}, {"beams": 32}), True),
        (({"gone": 1}, {}), ({}, {"new": 2}), True),
        (({}, {"beams": 16}), ({"beams": 8}, {}), False),
        (({"beams": 8}, {}), ({}, {"beams": 16}), False),
    ],
)
def test_a_default_may_change_between_releases_but_no_choice(then, now, serves):
    assert Recipe("then", *then).serves(Recipe("now", *now)) == serves


@pytest.fixture
def run(echo, plugins, tmp_path, monkeypatch):
    """Caption a folder of three photos. `echo` names the miniature's settings again each time."""
    without_prefect(monkeypatch)
    photos = write_photos(tmp_path / "photos", 3)
    return lambda *options: echo(photos, "--without", "keywords", *options)


def test_a_folder_keeps_its_choices_through_a_trial_and_can_go_back(run, sql):
    def say(word, *options):
        done = run("--captioner", "parrot", *([f"--set=parrot.word={word}"] * bool(word)), *options)
        return done, sorted(row["caption"].lower().strip(".") for row in sql("FROM photos"))

    say("one", "--limit", "2")
    done, shown = say("")
    assert "1 captioned, 2 reused" in done.out and shown == ["one"] * 3
    assert "parrot.word=one. --reset" in done.err
    assert say("tried", "--limit", "2")[1] == ["one", "tried", "tried"]
    say("dry", "--dry-run")
    done, shown = say("")
    assert "0 captioned, 3 reused" in done.out and shown == ["one"] * 3
    assert say("", "--reset")[1] == ["hello"] * 3
    done, shown = say("one")
    assert "0 captioned" in done.out and shown == ["one"] * 3


def test_a_new_version_captions_only_new_photos_until_a_refresh(run, sql, tmp_path, monkeypatch):
    run()
    monkeypatch.setitem(BUILT_IN, "echo", replace(archives.ECHO, version=2))
    write_photos(tmp_path / "photos", 1, first=3)
    said = run().out
    assert "1 captioned, 3 reused" in said and "older recipe made 3 captions" in said
    assert "2 captioned" in run("--refresh", "--limit", "2").out
    said = run().out
    assert "0 captioned" in said and "older recipe made 1 caption," in said
    assert cutline.caption(tmp_path / "photos", refresh=True).images_new == 1
    assert "older" not in run().out and len(sql("SELECT DISTINCT recipe FROM photos")) == 1


def test_the_users_block_list_is_a_choice_and_the_devices_precision_is_none(
    run, workspace, monkeypatch
):
    run()
    monkeypatch.setattr("cutline.models.spec.resolve_precision", lambda *_: "bfloat16")
    assert "0 captioned" in run("--refresh").out
    (workspace.root / "blocked.txt").write_text("# Ours\nzebra\n")
    assert "3 captioned" in run().out


def test_an_archive_takes_over_its_folders_choices_and_hands_them_back(run, workspace, tmp_path):
    run("--captioner", "parrot", "--set", "parrot.word=one")
    cutline.add_archive("town", tmp_path / "photos")
    assert cutline.caption(tmp_path / "photos").images_new == 0
    saved = cutline.set_archive("town", overrides=["parrot.word=two"]).settings
    assert saved.keys() == {"captioner", "encoder", "stages", "plugins"}
    cutline.remove_archive("town")
    assert Folders(workspace).choices(str(tmp_path / "photos")) == saved


@pytest.mark.real_models("HuggingFaceTB/SmolVLM-500M-Instruct")
@pytest.mark.parametrize(("quality", "reads_print"), [("fast", False), ("good", True)])
def test_a_quality_embeds_in_int8_and_reads_print_if_it_sees(workspace, quality, reads_print):
    settings = resolve(Choices(quality=quality, overrides=["run.device=cpu"])).settings
    stages = {stage.name: stage for stage in archive_stages(settings, workspace.create())}
    assert stages["embed"].encoder == stages["caption"].plan.encoder
    assert (stages["embed"].encoder.precision, "text" in stages) == ("int8", reads_print)
    without = resolve(Choices(quality=quality, without=["text"])).settings
    assert "text" not in [stage.name for stage in archive_stages(without, workspace)]


@pytest.mark.real_models("HuggingFaceTB/SmolVLM-500M-Instruct")
@pytest.mark.parametrize("quality", ["fast", "good"])
def test_an_invlm_that_the_quality_does_not_use_is_pointed_out(workspace, quality, capsys):
    archive_stages(resolve(Choices(quality=quality, model="starter")).settings, workspace.create())
    assert ("--model starter is not used" in capsys.readouterr().err) == (quality == "good")


@pytest.mark.parametrize(
    ("earlier", "choices", "stages"),
    [
        (None, {"keywords": "tgm"}, ("keywords:tgm",)),
        (None, {"keywords": "tgm", "without": ["keywords"]}, ("keywords:tgm",)),
        (None, {"keywords": ["general, tgm"]}, ("keywords:general", "keywords:tgm")),
        (["keywords:tgm", "text"], {"keywords": "general"}, ("keywords:general", "text")),
        (["keywords:tgm"], {"ocr": True}, ("keywords:tgm", "text")),
    ],
)
def test_the_named_vocabularies_are_the_only_ones(earlier, choices, stages):
    assert resolve(Choices(**choices), earlier and {"stages": earlier}).settings.stages == stages


@pytest.mark.parametrize("saved", [False, True])
def test_a_dropped_vocabularys_terms_go_but_from_approved_photos(
    run, sql, tmp_path, miniature, saved
):
    for term in ("cats", "dogs"):
        (tmp_path / "terms.txt").write_text(term)
        cutline.build_vocabulary(term, tmp_path / "terms.txt", config=miniature.config)
    photos = tmp_path / "photos"

    def terms(**choices):
        if saved:
            cutline.set_archive("town", **choices)
        cutline.caption(photos, **({} if saved else choices))
        return [row["keywords"] for row in sql("SELECT keywords FROM photos ORDER BY path")]

    run("--set", "keywords.threshold=1e-99")
    if saved:
        cutline.add_archive("town", photos)
    assert terms(keywords="cats") == [["cats"]] * 3
    cutline.decide(min(photos.iterdir()), approve=True)
    cutline.caption(photos, keywords="dogs", limit=1)
    assert len(sql("FROM keywords WHERE term = 'cats'")) == 3
    assert terms(keywords="dogs") == [["cats"], ["dogs"], ["dogs"]]
    assert terms(keywords="cats,dogs") == [["cats"], ["cats", "dogs"], ["cats", "dogs"]]
    assert terms(without=["keywords"]) == [["cats"], None, None]


def test_a_limit_takes_photos_from_all_over(run, sql, tmp_path):
    for box in range(6):
        write_photos(tmp_path / "photos" / f"box-{box}", 5, first=10 + 5 * box)
    assert "5 captioned" in run("--limit", "5").out
    assert len(sql("SELECT DISTINCT parse_dirpath(path) FROM photos")) >= 3
