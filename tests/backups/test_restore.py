import hashlib
import json
import shutil

import pytest
from archives import damage

import cutline
from cutline.archive.routine import Routine
from cutline.archive.saved import Archive, Folders
from cutline.backups.destination import Destination, File, stored_name
from cutline.errors import CutlineError, UsageError
from cutline.storage.runs import Run, now
from cutline.storage.workspace import Workspace


def rewrite_manifest(vault, change):
    [path] = vault.glob("manifest-*")
    change(fields := json.loads(path.read_text()))
    path.unlink()
    data = json.dumps(fields).encode()
    (vault / f"manifest-000000001-{hashlib.sha256(data).hexdigest()}.json").write_bytes(data)


@pytest.mark.parametrize("held", ["tables/runs/a.parquet", "results.duckdb", "private/service.env"])
def test_a_workspace_that_holds_anything_is_left_alone(
    photos, vault, tmp_path, contents, write, held
):
    cutline.backup(vault)
    write(tmp_path / "new" / held)
    for root in (tmp_path / "new", photos.home.root):
        before = contents(root)
        with pytest.raises(UsageError, match="holds a workspace already"):
            cutline.restore(vault, workspace=root)
        assert contents(root) == before


def test_a_source_without_a_backup_makes_no_workspace(tmp_path, workspace, cli):
    for source in (tmp_path, tmp_path / "absent"):
        done = cli("restore", source)
        assert done.status == 2 and "holds no finished backup" in done.err
    assert not workspace.root.exists()


def test_damage_stops_it_and_the_rest_can_be_had(photos, vault, tmp_path, cli, said):
    cutline.backup(vault)
    damage(next(vault.glob("files/*tables_results*")))
    new = ("--workspace", tmp_path / "new")
    for flags in (["--dry-run"], []):
        done = cli("restore", vault, *new, *flags)
        assert done.status == 1 and "copy of tables/results/" in done.err
        assert (tmp_path / "new").exists() == (not flags)
    assert "has not finished" in cli("status", *new).err
    assert cli("restore", vault, *new, "--skip-damaged").status == 3
    assert said(tmp_path / "new") == ["Ann's cat"]


def test_a_stopped_restore_is_finished_from_a_newer_backup(
    photos, vault, tmp_path, monkeypatch, write, said, contents
):
    def stop(home):
        raise KeyboardInterrupt

    draft = write(photos.home.root / "drafts/ann/1.json")
    cutline.backup(vault)
    own = write(tmp_path / "new" / "notes.txt")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cutline.backups.restore.refresh", stop)
        cutline.restore(vault, workspace=own.parent)
    with pytest.raises(CutlineError, match="has not finished"):
        cutline.backup(vault, workspace=own.parent)
    draft.unlink()
    cutline.decide(photos / "b.jpg", caption="Daisy")
    cutline.backup(vault)
    cutline.restore(vault, workspace=own.parent)
    assert said(own.parent) == ["Ann's cat", "Daisy"]
    assert own.exists() and not contents(own.parent / "drafts")


def test_a_manifest_that_lacks_files_gives_way_to_the_one_before(
    photos, vault, tmp_path, restored, said
):
    cutline.backup(vault)
    earlier = shutil.copytree(vault, tmp_path / "earlier")
    cutline.decide(photos / "b.jpg", caption="Daisy")
    cutline.backup(vault)
    shutil.copy(next(vault.glob("manifest-*")), earlier)
    assert said(restored(earlier)) == ["Ann's cat"]


@pytest.mark.parametrize(
    "path",
    [
        *("../outside", "/outside", "tables/../../outside", "models//outside", "models/a\0", ""),
        *("private/service.env", "locks/a", "own-tables/../a.parquet", "tables/a b/columns.arrow"),
    ],
)
def test_a_manifest_names_only_a_workspaces_files(workspace, vault, tmp_path, path):
    cutline.backup(vault, workspace=workspace.create().root)
    file = File(sha256=hashlib.sha256(b"x").hexdigest(), size=1, modified_ns=0)
    (vault / stored_name(path, file)).write_bytes(b"x")
    rewrite_manifest(vault, lambda fields: fields["files"].update({path: file.model_dump()}))
    with pytest.raises(CutlineError, match="no file of a workspace"):
        cutline.restore(vault, workspace=tmp_path / "new")
    assert [*tmp_path.iterdir()] == [vault]


def test_a_newer_format_is_refused(workspace, vault):
    cutline.backup(vault, workspace=workspace.create().root)
    rewrite_manifest(vault, lambda fields: fields.update(format=99))
    with pytest.raises(CutlineError, match="Upgrade Cutline"):
        Destination(str(vault)).latest()


def test_it_says_what_is_left_to_do(photos, vault, tmp_path, cli, write):
    routine = Routine().changed(cron="0 2 * * *", notify="json://ann:hunter2@127.0.0.1/hook")
    Archive("town", [str(photos.folder)], [str(photos.folder)], {}, now(), routine).save(
        photos.home
    )
    write(photos.home.root / "private/service.env")
    cutline.backup(vault)
    photos.folder.rename(tmp_path / "moved")
    told = cli("restore", vault, "--workspace", tmp_path / "new").out
    for step in (
        "archive move town",
        "archive set town --notify",
        "service.env",
        "service --install",
    ):
        assert step in told


def test_it_tells_of_photos_outside_any_archive(photos, vault, tmp_path):
    cutline.backup(vault)
    assert cutline.restore(vault, workspace=tmp_path / "one").steps == []
    photos.folder.rename(tmp_path / "moved")
    [step] = cutline.restore(vault, workspace=tmp_path / "two").steps
    assert f"{photos / 'a.jpg'} is not there" in step


def test_a_restored_workspace_names_its_own_models_and_goes_on_backing_up(photos, vault, restored):
    def parser(root):
        return {"concepts": {"parser": str(root / "models" / "parser" / "mine")}}

    Archive("town", ["/town"], ["/town"], parser(photos.home.root), now()).save(photos.home)
    Folders(photos.home).remember(["/farm"], parser(photos.home.root))
    Run("archive", "echo", "recipe", "scope", [], {}, {}).save(photos.home)
    cutline.backup(vault)
    back = restored()
    assert cutline.list_archives(back)[0].settings == parser(back)
    assert Folders(Workspace(back)).choices("/farm") == parser(back)
    assert not cutline.sql("FROM runs WHERE status = 'running'", workspace=back)
    assert cutline.backup(vault, workspace=back).sent == 3
