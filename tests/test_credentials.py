"""Passwords in paths and settings are refused before they are stored, and never printed."""

import pytest
from leaks import holders
from miniatures import write_photos

from cutline.captioners.plan import plan_captioning
from cutline.configs.load import load_settings
from cutline.configs.settings import Settings
from cutline.credentials import has_credentials, without_credentials
from cutline.errors import UsageError

SECRET = "s3cr3t-w0rd"


@pytest.mark.parametrize(
    ("url", "rest"),
    [
        ("ftp://ann:p@ss@host:21/a@b.jpg", "ftp://ann@host:21/a@b.jpg"),
        ("https://ann:pw@host/a.jpg", "https://host/a.jpg"),
        ("https://token@host/a.jpg", "https://host/a.jpg"),
        ("https://host/a?w=3&X-Amz-Signature=ab&h=4", "https://host/a?w=3&X-Amz-Signature=...&h=4"),
        *((url, url) for url in ("s3://b/a:b@2x.jpg", "abfs://c@account/a", "http://h:80/?key=a")),
    ],
)
def test_only_the_secret_leaves_a_url(url, rest):
    assert without_credentials(f"at {url} now") == f"at {rest} now"
    assert has_credentials(url) == (url != rest) and not has_credentials(rest)


@pytest.mark.parametrize("command", [("caption",), ("archive", "add", "town")])
@pytest.mark.parametrize("url", ["ftp://ann:{}@127.0.0.1:9/a", "http://127.0.0.1:9/a.jpg?sig={}"])
@pytest.mark.parametrize("listed", [False, True])
def test_a_source_with_a_password_is_refused(
    cli, echo, miniature, workspace, tmp_path, command, url, listed
):
    (file := tmp_path / "list.txt").write_text(url.format(SECRET))
    done = cli(*command, file if listed else url.format(SECRET), "--config", miniature.config)
    if listed and "add" in command:  # A list is read at each run.
        done = cli("archive", "run")
    assert done.status == 2 and "password or a signature" in done.err and SECRET not in done.err
    assert holders(workspace.root, SECRET) == []


@pytest.mark.parametrize(
    "setting",
    [
        "api.url=http://a:{}@127.0.0.1/v1",
        "api.url=http://127.0.0.1/v1?key={}",
        "api.key_variable={}",
        "run.ray=ray://a:{}@127.0.0.1:9",
        "parrot.api_key={}",
    ],
)
def test_a_setting_with_a_secret_is_refused(echo, plugins, tmp_path, workspace, setting):
    done = echo(write_photos(tmp_path, 1), "--set", setting.format(SECRET))
    assert done.status == 2 and "cannot hold" in done.err and SECRET not in done.err
    assert holders(workspace.root, SECRET) == []


def test_a_plugin_gets_its_key_from_the_environment(plugins, miniature, workspace, monkeypatch):
    monkeypatch.setenv("PARROT_KEY", SECRET)
    given = {"captioner": "parrot", "parrot.api_key": "$PARROT_KEY"}
    plan = plan_captioning(load_settings(Settings, miniature.config, given), workspace)
    assert plan.options.api_key == SECRET and SECRET not in f"{plan.settings} {plan.ingredients}"


def test_a_service_carries_no_password(cli, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://a:{SECRET}@127.0.0.1:9")
    done = cli("archive", "service", "--manager", "systemd")
    assert "is left out" in done.err and SECRET not in done.out + done.err


def test_an_error_hides_a_password_from_a_log_that_stores_its_repr():
    assert repr(UsageError(f"ftp://ann:{SECRET}@host/a")) == "UsageError('ftp://ann@host/a')"
