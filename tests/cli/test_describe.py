import subprocess
import sys

import pytest
from miniatures import write_photos
from scenes import SENTENCES, scene_world


@pytest.fixture
def describe(cli):
    world = scene_world()
    options = ["--workspace", world.home, "--memory", "scenes", "--model", "scenes"]
    options += [f"--set={key}={value}" for key, value in world.encoders.items()]
    return lambda *arguments, command="describe": cli(command, *arguments, *options)


def test_describe_says_what_caption_would_store_and_stores_nothing(describe, cli, tmp_path):
    (photo,) = write_photos(tmp_path, 1).iterdir()
    home = scene_world().home
    before = sorted(home.rglob("*"))
    described = describe(photo)
    assert described.out.strip() in SENTENCES and sorted(home.rglob("*")) == before
    assert describe(photo, command="caption").status == 0
    stored = cli("sql", "SELECT caption FROM captions", "--format", "json", "--workspace", home)
    assert stored.json() == [{"caption": described.out.strip()}]


def test_explain_shows_the_evidence(describe, tmp_path):
    shown = describe(*write_photos(tmp_path, 1).iterdir(), "--explain").out
    for heading in ("Confidence: ", "Concepts:", "Retrieved:", "Alternatives:", "Triplets:"):
        assert heading in shown
    assert any(f"  {sentence}" in shown for sentence in SENTENCES)


def test_an_unreadable_photo_is_reported_and_the_others_are_described(describe, tmp_path):
    first, second = sorted(write_photos(tmp_path, 2).iterdir())
    first.write_bytes(first.read_bytes()[:200])
    outcome = describe(first, second)
    assert outcome.status == 3 and first.name in outcome.err
    assert outcome.out.startswith(f"{second}\t")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["absent.jpg"], "absent.jpg does not exist"),
        (["--captioner", "best"], "Unknown captioner 'best'. Choose from: api:MODEL, consensus"),
        (["--memory", "mine"], "Unknown memory 'mine'. Choose from: starter"),
        (["--model", "mine"], "cutline train invlm"),
        (["--model", "."], "is no InvLM model"),
        (["--set", "encoder.name=acme/other"], "not of acme/other"),
    ],
)
def test_a_mistake_is_named_before_torch_is_imported(tmp_path, options, message):
    (photo,) = write_photos(tmp_path, 1).iterdir()
    script = (
        "import sys; sys.modules['torch'] = sys.modules['prefect'] = None\n"
        "from cutline.cli.app import main; main()"
    )
    command = [sys.executable, "-c", script, "describe", photo, "--set=run.device=cpu", *options]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") <= 2
