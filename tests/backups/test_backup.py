import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from archives import damage, wait_for
from collection import Collection
from filelock import FileLock

import cutline
from cutline.backups.destination import Destination
from cutline.errors import CutlineError, UsageError
from cutline.memory.derive import derive
from cutline.storage.backups import backup_lock, destinations, record_erasure
from cutline.storage.database import empty_copy
from cutline.storage.memories import Manifest, StoredMemory, find_memory
from cutline.storage.schema.people import DECISIONS
from cutline.storage.upkeep import result_stores
from cutline.storage.workspace import Workspace


def add_sentences(memory, keys):
    vectors = [
        row.tobytes() for row in np.random.default_rng(0).integers(1, 99, (len(keys), 8), "i1")
    ]
    rows = {"key": keys, "text": [f"a dog {key}" for key in keys], "sampled": [False] * len(keys)}
    return memory.shards.write(
        pa.table(rows | {"embedding": vectors, "sentence_embedding": vectors})
    )


@pytest.fixture
def memory(photos):
    made = StoredMemory("own", photos.home.memories / "own", Manifest("encoder", "sentences"))
    add_sentences(made, [1, 2, 3])
    add_sentences(made, [4, 5])
    (made := derive(made)).save_manifest()
    return made


def merge(home):
    for store in result_stores(home):
        store.compact(2)


def at_put(monkeypatch, name, action):
    """Call `action` once, just before a file with this in its name is written."""
    put, waiting = Destination.put, [action]

    def after_action(self, stored, *rest):
        if name in stored and waiting:
            waiting.pop()()
        put(self, stored, *rest)

    monkeypatch.setattr(Destination, "put", after_action)


def test_all_that_is_dear_comes_back_and_nothing_derived_or_secret_leaves(
    photos, memory, vault, restored, contents, write
):
    root = photos.home.root
    dear = ["blocked.txt", "drafts/ann/1.json", "models/nic/Mine é/card.json", "corpora/a.txt"]
    dear += ["models/nic/Mine é/" + os.fsdecode(b"caf\xe9.bin")] * (sys.platform == "linux")
    left = ["private/service.env", "models/checkpoints/a.pt", "tables/runs/.1.tmp", "notes.txt"]
    for path in dear + left:
        write(root / path, "hunter2" if path in left else "dear")
    cutline.backup(vault)
    assert not any(b"hunter2" in data for data in contents(vault).values())
    assert not [*vault.glob("files/*faiss*"), *vault.glob("files/*duckdb*")]

    back = restored()
    assert [(back / path).read_text() for path in dear] == ["dear"] * len(dear)
    assert cutline.sql("FROM photos", workspace=back) == cutline.sql("FROM photos")
    assert contents(back / "memories") == contents(root / "memories")
    assert find_memory(Workspace(back), "own").manifest == memory.manifest


def test_only_what_is_new_is_sent_and_the_destination_holds_no_more(photos, vault, restored, said):
    first = cutline.backup(vault)
    assert (first.sent, cutline.backup(vault).sent) == (first.files, 0)
    for number in range(3):
        cutline.decide(photos / "b.jpg", caption=f"cow {number}")
        assert cutline.backup(vault).sent == 1
    merge(photos.home)
    last = cutline.backup(vault)
    assert len([*vault.glob("files/*")]) == last.files == first.files
    assert len([*vault.glob("manifest-*")]) == 1
    assert said(restored()) == ["Ann's cat", "cow 0", "cow 1", "cow 2"]


def test_decisions_and_merges_go_on_while_it_sends(photos, vault, restored, said, monkeypatch):
    def meanwhile():
        cutline.decide(photos / "b.jpg", caption="Daisy")
        with photos.home.lock("upkeep").acquire(timeout=0):
            merge(photos.home)

    at_put(monkeypatch, "tables_decisions", meanwhile)
    done = cutline.backup(vault)
    assert said(restored()) == ["Ann's cat", "Daisy"]
    assert len([*vault.glob("files/*")]) == done.files


@pytest.mark.parametrize("at", ["tables_decisions", "manifest"])
def test_a_full_destination_keeps_the_last_backup(photos, vault, restored, said, monkeypatch, at):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cutline.backup(vault)
    before = destinations(photos.home)
    cutline.decide(photos / "b.jpg", caption="Daisy")
    merge(photos.home)
    at_put(monkeypatch, at, fail)
    with pytest.raises(CutlineError, match="No space left"):
        cutline.backup(vault)
    assert said(restored()) == ["Ann's cat"]
    assert destinations(photos.home) == before
    assert (cutline.backup(vault).sent == 0) == (at == "manifest")
    assert said(restored()) == ["Ann's cat", "Daisy"]


def test_it_waits_for_another_backup_or_an_erasure(photos, vault, capfd):
    with backup_lock(photos.home):
        (other := threading.Thread(target=cutline.backup, args=[vault])).start()
        wait_for(lambda: "Waiting" in capfd.readouterr().err)
        assert not vault.exists()
    other.join()
    assert cutline.restore(vault, dry_run=True).files


def test_of_two_copies_that_back_up_at_once_one_gives_way(
    photos, vault, restored, said, monkeypatch
):
    cutline.backup(vault)
    copy = restored()
    cutline.decide(photos / "b.jpg", caption="here")
    cutline.decide(photos / "b.jpg", caption="there", workspace=copy)
    at_put(monkeypatch, "manifest", lambda: cutline.backup(vault, workspace=copy))
    with pytest.raises(CutlineError, match="changed during the backup"):
        cutline.backup(vault)
    with pytest.raises(CutlineError, match="1 row that this workspace lacks"):
        cutline.backup(vault)
    assert said(restored()) == ["Ann's cat", "there"]


def test_of_two_workspaces_that_claim_a_place_at_once_one_gives_way(
    photos, vault, tmp_path, monkeypatch
):
    other = Workspace(tmp_path / "other").create()
    at_put(monkeypatch, "cutline-backup", lambda: cutline.backup(vault, workspace=other.root))
    with pytest.raises(UsageError, match="another workspace"):
        cutline.backup(vault)
    assert cutline.backup(vault, workspace=other.root).files == 1


def test_a_wrong_destination_is_refused_and_left_as_it_is(photos, tmp_path, cli, contents, write):
    other = Collection(Workspace(tmp_path / "other"), tmp_path / "others")
    other.run({"z.jpg": "a yak"})
    cutline.backup(tmp_path / "theirs", workspace=other.home.root)
    (tmp_path / "link").symlink_to(photos.home.tables)
    write(tmp_path / "documents" / "files" / "letter.txt")
    before = contents(tmp_path)
    for place, message in {
        tmp_path / "theirs": "another workspace",
        tmp_path / "documents": "holds other files",
        photos.folder: "holds other files",
        photos.home.root.parent: "holds other files",
        photos / "a.jpg": "is a file",
        tmp_path / "unmounted" / "vault": "Is its drive mounted",
        photos.home.root: "lies in the workspace",
        tmp_path / "link" / "vault": "lies in the workspace",
        f"file://{photos.home.root}/vault": "lies in the workspace",
        "ftp://ann:hunter2@127.0.0.1/vault": "holds a password",
        "nonsense://vault": "no address",
        "": "Name the backup",
    }.items():
        done = cli("backup", place, "--force")
        assert done.status and message in done.err and "hunter2" not in done.err, place
    assert contents(tmp_path) == before
    assert not destinations(photos.home)


def test_files_that_a_user_adds_to_a_backup_stay(photos, vault, write):
    (vault / "lost+found").mkdir(parents=True)
    cutline.backup(vault)
    own = [write(vault / "notes.txt"), write(vault / "files" / "notes.txt")]
    cutline.backup(vault)
    assert all(path.exists() for path in own)


def test_an_empty_mount_point_is_not_taken_for_the_drive(photos, vault):
    cutline.backup(vault)
    shutil.rmtree(vault)
    vault.mkdir()
    with pytest.raises(CutlineError, match="Is its drive mounted"):
        cutline.backup(vault)
    assert not [*vault.iterdir()]
    assert cutline.backup(vault, force=True).sent


@pytest.mark.parametrize("lost", ["", "tables", "tables/decisions", "tables/results"])
def test_a_workspace_that_lost_rows_never_replaces_its_backup(photos, vault, contents, lost):
    cutline.backup(vault)
    before = contents(vault)
    photos.home.database.unlink()
    shutil.rmtree(photos.home.root / lost)
    photos.run({"d.jpg": "an eel"})
    cutline.decide(photos / "d.jpg", caption="More rows than were lost", add_keywords=["a", "b"])
    with pytest.raises(CutlineError, match=r"this workspace lacks|lost or emptied"):
        cutline.backup(vault)
    assert contents(vault) == before


def test_a_shard_that_the_database_still_has_is_written_again_first(photos, vault, restored, said):
    said()
    shutil.rmtree(photos.home.tables / "decisions")
    cutline.backup(vault)
    assert said(restored()) == ["Ann's cat"]


def test_rot_in_a_shard_never_reaches_the_backup(photos, vault, restored, said):
    def rot(path):
        before = path.stat()
        damage(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    cutline.backup(vault)
    cutline.decide(photos / "b.jpg", caption="Daisy")
    said()
    for path in DECISIONS.store(photos.home).listed():
        rot(path)
    with pytest.raises(CutlineError, match="is damaged, so the last backup stays"):
        cutline.backup(vault)
    assert said(restored()) == ["Ann's cat"]
    cutline.doctor(repair=True)
    cutline.backup(vault)
    assert said(restored()) == ["Ann's cat", "Daisy"]


def test_erased_rows_leave_each_backup_but_excuse_no_later_loss(photos, tmp_path, restored, said):
    def drop_first_decision():
        empty_copy(photos.home)
        DECISIONS.store(photos.home).listed()[0].unlink()

    cutline.decide(photos / "b.jpg", caption="Daisy")
    vaults = [tmp_path / "one", tmp_path / "two"]
    for vault in vaults:
        cutline.backup(vault)
    record_erasure(photos.home, 1)
    drop_first_decision()
    for vault in vaults:
        cutline.backup(vault)
        assert len([*vault.glob("files/*tables_decisions*")]) == 1
        assert said(restored(vault)) == ["Daisy"]
    drop_first_decision()
    with pytest.raises(CutlineError, match="1 row that"):
        cutline.backup(vaults[0])
    cutline.backup(vaults[0], force=True)
    assert said(restored(vaults[0])) == []


@pytest.mark.parametrize("trouble", ["deleted", "shard lost", "being built"])
def test_a_memory_that_is_not_whole_stays_as_it_was(memory, workspace, vault, restored, trouble):
    cutline.backup(vault)
    lock = FileLock(memory.folder / ".lock")
    if trouble == "deleted":
        shutil.rmtree(memory.folder)
    elif trouble == "shard lost":
        memory.shards.listed()[0].unlink()
    else:
        lock.acquire()
        assert cutline.backup(vault).kept == []
        add_sentences(memory, [6])
    assert cutline.backup(vault).kept == ["memories/own"]
    assert len(find_memory(Workspace(restored()), "own").shards.read()) == 5
    record_erasure(workspace, 1)
    with pytest.raises(CutlineError, match="may hold a photo that was forgotten"):
        cutline.backup(vault)


def test_a_model_is_replaced_by_training_and_not_by_damage(photos, vault, restored, write):
    model = photos.home.models / "nic" / "mine"
    write(model / "card.json", "first")
    write(model / "weights", "good")
    cutline.backup(vault)
    write(model / "weights", "")
    assert cutline.backup(vault).kept == ["models/nic/mine"]
    assert (restored() / "models/nic/mine/weights").read_text() == "good"
    write(model / "card.json", "second")
    write(model / "weights", "better")
    assert cutline.backup(vault).kept == []
    shutil.rmtree(model)
    assert cutline.backup(vault).kept == ["models/nic/mine"]
    cutline.backup(vault, force=True)
    assert not [*vault.glob("files/*models*")]


@contextmanager
def held_by_a_client(database):
    program = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, database], **pipes) as client:
        client.stdout.readline()
        yield
        client.communicate(b"\n")


def test_a_users_own_tables_come_back_even_if_a_client_held_them(photos, vault, restored):
    odd = '"my.notes"."it\'s ""ours""/é*"'
    with duckdb.connect(photos.home.database) as database:
        database.execute(
            "CREATE TABLE loans AS SELECT 7 AS box, DATE '1999-01-02' AS due, ['a'] AS l"
        )
        database.execute(f'CREATE SCHEMA "my.notes"; CREATE TABLE {odd} AS FROM range(3)')
        before = [database.sql(f"FROM {name}").fetchall() for name in ("loans", odd)]
    cutline.backup(vault)
    assert cutline.backup(vault).sent == 0
    with held_by_a_client(photos.home.database):
        assert len(cutline.backup(vault).kept) == 2
    with duckdb.connect(restored() / "results.duckdb") as database:
        assert [database.sql(f"FROM {name}").fetchall() for name in ("loans", odd)] == before


def test_a_damaged_copy_is_named_and_once_deleted_is_sent_again(photos, vault, cli, restored, said):
    cutline.backup(vault)
    damage(copy := next(vault.glob("files/*tables_decisions*")))
    assert str(copy) in cli("restore", vault, "--dry-run").err
    copy.unlink()
    assert cutline.backup(vault).sent == 1
    assert said(restored()) == ["Ann's cat"]


def test_a_damaged_manifest_is_replaced_only_when_asked(photos, vault, restored, said):
    cutline.backup(vault)
    damage(next(vault.glob("manifest-*")))
    for command in (cutline.backup, restored):
        with pytest.raises(CutlineError, match=r"manifest in .* is damaged"):
            command(vault)
    assert cutline.backup(vault, force=True).sent == 0
    assert said(restored()) == ["Ann's cat"]


def test_status_says_how_old_the_last_backup_is(photos, vault, cli):
    assert "There is no backup" in cli("status").out
    cutline.backup(vault)
    known = json.loads(photos.home.backups.read_text())
    known["destinations"] = {"/a": "2020-01-02 12:00:00+00:00", "/b": None}
    photos.home.backups.write_text(json.dumps(known))
    assert "years ago, on 2020-01-0" in cli("status").out
    assert cli("status", "--format", "json").json()[0]["last_backup"].startswith("2020-01-02")


def test_a_bucket_takes_a_backup_and_gives_it_back(photos, s3, restored, said):
    url = "s3://archive/kept/cutline"
    first = cutline.backup(url)
    cutline.decide(photos / "b.jpg", caption="Daisy")
    merge(photos.home)
    s3.fails = lambda request: "PUT" in request and "manifest" in request and "403 Forbidden"
    with pytest.raises(CutlineError, match="cannot be written"):
        cutline.backup(url)
    assert cutline.restore(url, dry_run=True).files == first.files
    s3.fails = lambda request: None
    last = cutline.backup(url)
    listed = s3.client.list_objects_v2(Bucket="archive", Prefix="kept/", MaxKeys=999)
    assert (last.sent, listed["KeyCount"]) == (0, last.files + 2)
    assert said(restored(url)) == ["Ann's cat", "Daisy"]
    for place, message in {
        "s3://archive/photos": "other files",
        "s3://absent/a": "not exist",
    }.items():
        with pytest.raises(UsageError, match=message):
            cutline.backup(place)
