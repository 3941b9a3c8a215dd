"""Saved archives left alone: exports, missed nights, `status`, notifications and the service."""

import json
import plistlib
import shlex
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from leaks import holders
from miniatures import write_photos

import cutline
from cutline import starter
from cutline.archive import service
from cutline.archive.routine import Routine
from cutline.archive.saved import find_archive
from cutline.configs.choices import Choices
from cutline.flows import caption
from cutline.flows.archive import run_archive, run_paths
from cutline.storage.runs import Run, exclusive, now

pytestmark = pytest.mark.usefixtures("echo")


@pytest.fixture(autouse=True)
def below_prefect(monkeypatch):
    """test_schedule.py runs the same flow through a real server and worker."""
    monkeypatch.setattr(caption, "_caption", caption._caption.__wrapped__)


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 2)


@pytest.fixture
def add(cli, miniature):
    return lambda *words: cli("archive", "add", *words, "--config", miniature.config)


@pytest.fixture
def standing(cli):
    def look(*options):
        seen = cli("status", "--format", "json", *options)
        return json.loads(seen.out)[-1] | {"exit": seen.status}

    return look


@pytest.fixture
def hook():
    """A web hook on loopback, and the messages that reach it."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            server.told.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if self.path != "/down" else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.told, server.place = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def scheduled_days_ago(workspace, name, days):
    archive = find_archive(workspace, name)
    routine = replace(archive.routine, scheduled_at=now() - timedelta(days))
    replace(archive, routine=routine).save(workspace)


def test_a_run_exports_its_own_photos_and_each_kind_of_trouble_is_told_once(
    cli, add, echo, photos, hook, standing, sql, tmp_path
):
    echo(other := write_photos(photos / "other", 1, 7))
    table, notify = tmp_path / "town.csv", f"json://{hook.place}/secret"
    add("town", photos / "*.jpg", "--export", "xmp", "--export", f"csv={table}", "--notify", notify)
    (photos / "empty.jpg").touch()

    assert cli("archive", "run").status == 3
    assert len([*photos.glob("*.xmp")]) == 2 and not [*other.glob("*.xmp")]
    assert len(table.read_text().splitlines()) == 3
    write_photos(photos, 1, 5)
    seen = standing()
    assert [seen[k] for k in ("exit", "waiting", "failed", "unreviewed")] == [3, 1, 1, 2]
    assert cli("archive", "run").status == 0 and len(hook.told) == 1
    good = standing("--no-scan")
    assert (good["exit"], good["state"], good["waiting"]) == (0, "ok", None)

    table.unlink(), table.mkdir()
    assert cli("archive", "run").status != 0
    bad = standing("--no-scan")
    assert bad["exit"] == 1 and bad["last_success"] == good["last_success"]
    assert "1 photos newly" in hook.told[0]["message"] and str(table) in hook.told[1]["message"]
    assert "secret" not in cli("archive", "list").out + str(sql("FROM archives"))


def test_a_missing_drive_is_a_failed_run_and_holds_up_no_other_archive(
    cli, add, photos, hook, sql, tmp_path
):
    add("farm", photos, "--notify", f"json://{hook.place}/down", "--notify", f"json://{hook.place}")
    add("town", write_photos(tmp_path / "town", 1, 9))
    photos.rename(tmp_path / "away")

    done = cli("archive", "run")

    assert done.status == 2 and "1 captioned" in done.out and "could not be notified" in done.err
    [failed] = sql("SELECT error, sources FROM runs WHERE status = 'failed'")
    assert failed["sources"] == [str(photos)] and len(hook.told) == 2
    seen = cli("status")
    assert seen.status == 1 and f"farm: {failed['error']}" in seen.out


def test_exports_can_wait_for_review(cli, add, photos, tmp_path):
    table = tmp_path / "town.csv"
    add(
        "town", photos, "--export", "txt", "--export", f"csv={table}", "--export-status", "approved"
    )
    assert cli("archive", "run").status == 0
    assert not [*photos.glob("*.txt")] and len(table.read_text().splitlines()) == 1

    cutline.decide(photos / "photo-001.jpg", caption="A mill.")
    assert cli("archive", "run").status == 0
    assert [path.read_text().strip() for path in photos.glob("*.txt")] == ["A mill."]
    assert len(table.read_text().splitlines()) == 2

    cli("archive", "set", "town", "--export-status", "none")
    assert cli("archive", "run").status == 0 and len(table.read_text().splitlines()) == 3


def test_set_says_what_it_replaced_and_shows_no_password(cli, add, photos):
    add("town", photos, "--export", "xmp", "--notify", "json://ann:hunter22@127.0.0.1:9")
    change = ("archive", "set", "town")
    more = ("--export", "xmp", "--export", "txt", "--cron", "0 2 * * *")
    assert "Replaced" not in cli(*change, *more).out
    said = cli(*change, "--export", "txt", "--notify", "none", "--set", "run.shard_size=9").out
    assert said.splitlines()[:-1] == [
        "Replaced exports: it was xmp, txt, and is txt.",
        "Replaced notify: it was json://..., and is not set.",
        "Replaced run.shard_size: it was 4, and is 9.",
    ]


@pytest.mark.parametrize("saved", [True, False])
def test_status_is_not_ok_while_the_drive_is_away(add, echo, photos, standing, tmp_path, saved):
    if saved:
        add("town", photos)
    echo(photos)
    photos.rename(tmp_path / "away")
    for _ in ("no folder", "an empty mount point"):
        for seen in (standing(), standing("--no-scan")):
            assert (seen["state"], seen["exit"]) == ("unreachable", 1)
            assert str(photos) in seen["detail"]
        photos.mkdir(exist_ok=True)
    (tmp_path / "away").replace(photos)
    assert standing()["state"] == "ok"


def test_a_trigger_runs_the_archives_that_its_paths_name_in_full(
    add, photos, miniature, workspace, sql, tmp_path
):
    add("town", photos, "--export", "txt")
    choices, other = Choices(config=miniature.config), write_photos(tmp_path / "other", 1, 9)
    [part] = run_paths([f"{photos}/photo-000.jpg"], choices, workspace)
    assert part.images_new == 1 and not [*photos.glob("*.txt")]

    assert len([*run_paths([str(other), f"{photos}/"], choices, workspace)]) == 2
    assert len([*photos.glob("*.txt")]) == 2 and not [*other.glob("*.txt")]
    photos.rename(tmp_path / "away")
    with pytest.raises(cutline.CutlineError, match="cannot be reached"):
        next(run_paths([f"{photos}/"], choices, workspace))
    ended = sql("SELECT error IS NULL AS ok FROM archive_runs ORDER BY started_at")
    assert ended == [{"ok": True}, {"ok": False}]


def test_missed_nights_are_caught_up_once(cli, add, photos, standing, workspace, monkeypatch):
    ran = []
    monkeypatch.setattr(service, "_run", lambda _, one, __: ran.append(run_archive(one.name)))
    add("town", photos, "--cron", f"0 {(now().hour + 12) % 24} * * *", "--timezone", "UTC")
    assert cli("archive", "serve", "--once").status == 0 and not ran
    scheduled_days_ago(workspace, "town", 9)
    assert [standing()[key] for key in ("exit", "state")] == [1, "overdue"]

    for _ in range(2):
        cli("archive", "serve", "--once")

    assert [run.images_new for run in ran] == [2]
    assert now() < datetime.fromisoformat(standing("--no-scan")["next_run"]) < now() + timedelta(1)
    with workspace.lock("serve"):
        assert "served already" in cli("archive", "serve", "--once").err
    cli("archive", "set", "town", "--cron", "none")
    assert cli("archive", "serve").status == 2


@pytest.mark.parametrize("dies", [False, True])
def test_the_server_survives_and_reports_a_run_that_fails_or_dies(
    cli, add, photos, hook, workspace, monkeypatch, tmp_path, dies
):
    add("town", photos, "--cron", "0 2 * * *", "--notify", f"json://{hook.place}")
    scheduled_days_ago(workspace, "town", 2)
    photos.rename(tmp_path / "away")
    monkeypatch.setattr(service, "_SHUTDOWN_SECONDS", 0)
    if dies:
        kill = "import os; os.kill(os.getpid(), 9)"
        monkeypatch.setattr(service, "COMMAND", (sys.executable, "-c", kill))

    assert cli("archive", "serve", "--once").status == cli("archive", "serve", "--once").status == 0

    [message] = hook.told
    assert ("Killed" if dies else "does not exist") in message["message"]


def test_status_tells_a_live_run_from_a_killed_one(cli, standing, workspace):
    assert cli("status").status == 1
    with exclusive(workspace.create(), "scope", "recipe"):
        Run("archive", "echo", "recipe", "scope", [], {}, {}).save(workspace)
        assert [standing()[key] for key in ("exit", "state")] == [0, "running"]
    assert standing()["exit"] == 1 and "killed" in standing()["detail"]


def test_a_night_that_daylight_saving_skips_or_repeats_comes_once():
    def nights(start):
        routine = Routine("30 2 * * *", "Europe/Oslo", start)
        for _ in range(3):
            start = routine.due(start).astimezone(UTC) + timedelta(seconds=5)
            yield start.day

    assert [*nights(datetime(2027, 3, 26, 12, tzinfo=UTC))] == [27, 28, 29]
    assert [*nights(datetime(2027, 10, 29, 12, tzinfo=UTC))] == [30, 31, 1]


def test_a_prefect_block_is_notified(cli, add, photos, hook, prefect_env):
    from prefect import settings
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    add("town", photos, "--notify", "prefect:custom-webhook/ops")
    assert "Set PREFECT_API_URL" in cli("archive", "notify", "town").err
    with settings.temporary_settings({getattr(settings, k): v for k, v in prefect_env.items()}):
        url, data = f"http://{hook.place}/", {"text": "{{subject}}"}
        CustomWebhookNotificationBlock(name="ops", url=url, json_data=data).save("ops")
        assert cli("archive", "notify", "town").status == 0
        down = CustomWebhookNotificationBlock(name="ops", url=f"{url}down", json_data=data)
        down.save("ops", overwrite=True)
        failed = cli("archive", "notify", "town")
    assert "Server error" in failed.err and f"{hook.place}/down" not in failed.err
    assert "town sends a trial" in hook.told[0]["text"]


@pytest.mark.parametrize("undo", [("set", "town", "--notify", "none"), ("remove", "town")])
def test_a_password_is_only_in_the_private_file_and_only_while_it_is_used(
    cli, add, photos, hook, sql, workspace, undo
):
    add("town", photos, "--notify", f"json://ann:hunter22@{hook.place}")
    cli("archive", "set", "town", "--cron", "0 2 * * *")
    assert sql("SELECT DISTINCT notify FROM raw.archives") == [{"notify": ["json://..."]}]
    assert holders(workspace.root, "hunter22") == [workspace.secrets]
    assert workspace.secrets.stat().st_mode & 0o777 == 0o600
    assert "belongs to the workspace" in cli("export", "csv", "--output", workspace.secrets).err
    assert cli("archive", "notify", "town").status == 0 and len(hook.told) == 1

    assert cli("archive", *undo).status == 0
    assert holders(workspace.root, "hunter22") == []


def test_a_copy_without_the_private_file_works_and_says_whom_it_cannot_notify(
    cli, add, photos, hook, workspace
):
    add("town", photos, "--notify", f"json://{hook.place}")
    workspace.secrets.unlink()
    assert cli("archive", "set", "town", "--cron", "0 2 * * *").status == 0
    assert "secrets.json, which is missing" in cli("archive", "notify", "town").err


def test_a_file_keeps_passwords_out_of_the_workspace(cli, add, photos, hook, tmp_path):
    (file := tmp_path / "who is told.txt").write_text(f"json://{hook.place}\n")
    add("town", photos, "--notify", file)
    assert cli("archive", "notify", "town").status == 0 and len(hook.told) == 1


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--cron", "0 2 30 2 *", "no cron schedule"),
        ("--timezone", "Mars/Gale", "Unknown time zone"),
        ("--export", "xml", "Unknown export"),
        ("--export", "csv", "csv=PATH"),
        ("--notify", "pigeon://secret", "at pigeon://...."),
        ("--notify", "mailto:ann:secret@example.org", "at mailto:...."),
    ],
)
def test_a_mistake_is_reported_now_and_not_at_night(add, photos, option, value, message):
    refused = add("town", photos, option, value)
    assert refused.status == 2 and message in refused.err and not cutline.list_archives()


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_the_service_serves_a_workspace_of_any_name(cli, manager, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    options = ("--manager", manager, "--workspace", tmp_path / '100% "a" $b & <c>\nd')
    printed = cli("archive", "service", *options).out
    assert "Wrote" in cli("archive", "service", *options, "--install").out
    [file] = (path for path in tmp_path.rglob("cutline.*"))
    assert file.read_text() == printed
    if manager == "launchd":
        command = plistlib.loads(file.read_bytes())["ProgramArguments"]
        assert command[-1] == str(options[-1])
        assert "No archive has" in subprocess.run(command, capture_output=True, text=True).stderr
    else:
        [line] = (line for line in printed.splitlines() if line.startswith("ExecStart="))
        assert shlex.split(line)[-1].endswith(r"100%% \x22a\x22 $$b & <c>\x0ad")


def test_each_run_backs_up_even_if_it_fails_and_a_failed_backup_is_told(
    cli, add, photos, hook, standing, workspace, tmp_path
):
    (drive := tmp_path / "drive").mkdir()
    assert "lies in the workspace" in add("town", photos, "--backup", workspace.root / "copy").err
    add("town", photos, "--backup", drive / "vault", "--notify", f"json://{hook.place}")
    assert cli("archive", "run", "--dry-run").status == 0 and not standing()["last_backup"]
    assert cli("archive", "run").status == 0
    first = standing()["last_backup"]

    photos.rename(tmp_path / "away")
    assert cli("archive", "run").status != 0
    assert (second := standing()["last_backup"]) > first

    (tmp_path / "away").rename(photos), drive.rename(tmp_path / "unmounted")
    done = cli("archive", "run")
    assert done.status == 1 and "2 reused" in done.err and "No backup was made" in done.err
    assert "No backup was made" in hook.told[-1]["message"]
    assert [standing()[key] for key in ("state", "last_backup")] == ["failed", second]
    cli("archive", "set", "town", "--backup", "none")
    assert cli("archive", "run").status == 0


def test_a_restored_and_moved_archive_captions_nothing_again(
    cli, add, photos, miniature, sql, workspace, tmp_path, monkeypatch
):
    (corpus := tmp_path / "corpus.txt").write_text("A dog runs.\nA cat sits.\nA red barn.\n")
    assert cli("memory", "build", "own", corpus, "--config", miniature.config).status == 0
    parser = shutil.copytree(starter.MODELS / "parser", workspace.models / "parser" / "mine")
    own = ("--captioner", "consensus", "--memory", "own", "--set", f"concepts.parser={parser}")
    add("town", photos, *own, "--backup", tmp_path / "vault")
    assert run_archive("town").images_new == 2
    cutline.decide(min(photos.iterdir()), caption="Ann's dog")
    cutline.backup(tmp_path / "vault")
    before = sql(shown := "SELECT item, caption, status FROM photos ORDER BY path")

    shutil.rmtree(workspace.root)
    moved = shutil.copytree(photos, tmp_path / "moved", copy_function=shutil.copy)
    shutil.rmtree(photos)
    monkeypatch.setenv("CUTLINE_HOME", str(tmp_path / "new"))
    assert "archive move town" in cli("restore", tmp_path / "vault").out
    assert cli("archive", "move", "town", photos, moved).status == 0
    again = run_archive("town")
    assert (again.images_new, again.images_embedded, again.images_reused) == (0, 0, 2)
    assert sql(shown) == before
