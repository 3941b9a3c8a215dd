import html
import shutil
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import quote_plus

import pytest
from chat_server import completion, picture_in
from miniatures import photo, write_photos

from cutline.captioners.vlm.served import ServedWriter
from cutline.captioners.vlm.writer import Answer, Limits
from cutline.configs.vision import ApiSettings
from cutline.errors import CutlineError, PhotoError, UsageError

KEY = "sk-not-a-real-key"


def write(server, pictures=(0,), **settings):
    writer = ServedWriter("big", ApiSettings(url=server.url, **settings))
    pictures = [photo(one) if isinstance(one, int) else one for one in pictures]
    return writer.write(pictures, [["Describe it."]] * len(pictures), Limits(26, True))


def test_only_the_pixels_travel_and_the_key_comes_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("CUTLINE_API_KEY", KEY)
    large = photo(0, (1024, 512))
    large.info["comment"] = b"where I live"
    assert write(server, [large]) == [[Answer("A brown dog runs on the beach.", True)]]
    ((path, headers, body),) = server.seen
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert (body["model"], picture_in(body).size) == ("big", (1024, 512))
    assert "comment" not in picture_in(body).info


def test_requests_go_side_by_side(server):
    together = threading.Barrier(3, timeout=60)
    server.reply = lambda body: completion(f"Photo {together.wait()}.")
    assert len({one[0].text for one in write(server, range(3), concurrency=3, retries=0)}) == 3


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_a_busy_server_is_asked_again_when_it_says(server, monkeypatch, status, as_date):
    waits, wait = [], threading.Event.wait
    monkeypatch.setattr(
        threading.Event,
        "wait",
        lambda self, timeout=None: waits.append(timeout) if timeout else wait(self),
    )
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=300), True) if as_date else 300
    replies = iter([(status, {}, {"Retry-After": later}), completion("A cat.")])
    server.reply = lambda body: next(replies)
    assert write(server)[0][0].text == "A cat."
    assert waits == [pytest.approx(300, abs=60)]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (completion(""), "empty"),
        (completion(None), "empty"),
        (completion("<think>It may be a"), "empty"),
        (completion("", "length", reasoning="The user wants"), "api.max_tokens"),
        (completion("The user wants a caption. I see", "length"), "api.max_tokens"),
        ((500, {"error": "the runner has crashed"}, {}), "crashed"),
        (completion(None, refusal="Not this one."), "refused: Not this one"),
        (completion("A", "content_filter"), "refused"),
        ((400, {"error": "image too odd"}, {}), "too odd"),
    ],
)
def test_what_one_photo_draws_is_that_photos_failure(server, reply, reason):
    server.reply = lambda body: reply if picture_in(body).width == 30 else completion("A cat.")
    failed, fine = write(server, [photo(0, (30, 30)), photo(1)])
    assert isinstance(failed, PhotoError) and reason in str(failed)
    assert fine[0].text == "A cat."


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": f"bad key {KEY}"}, {}), r"refuses \(HTTP 401"),
        ((404, {"error": "no such model"}, {}), "no such model"),
        ((503, {}, {}), "does not answer"),
        ((400, {"error": "text only"}, {}), "takes no picture"),
        ((500, {"error": "provide the mmproj"}, {}), "(?s)mmproj.*a model that reads images"),
        (completion("", "length", reasoning="Hmm"), "(?s)even for a blank.*raise api.max_tokens"),
        (completion(""), "even for a blank"),
        ((200, "<html>", {}), "no chat completion"),
    ],
)
def test_a_servers_own_fault_stops_the_run_and_hides_the_key(server, monkeypatch, reply, message):
    monkeypatch.setenv("CUTLINE_API_KEY", KEY)
    server.reply = lambda body: reply
    with pytest.raises(CutlineError, match=message) as raised:
        write(server, retries=1)
    assert KEY not in str(raised.value) and not isinstance(raised.value, PhotoError)


def test_a_photo_that_was_beside_a_crash_is_asked_again_alone(server):
    crashes = iter([(500, {}, {})])
    server.reply = lambda body: next(crashes, completion("A cat."))
    assert write(server, retries=0) == [[Answer("A cat.", True)]]


def fields_of(request):
    return {k: v for k, v in request[2].items() if k not in ("model", "messages", "stream")}


def test_thinking_is_turned_off_and_the_users_fields_win(server):
    write(server, max_tokens=99, extra_body='{"temperature": 0.2, "logprobs": null, "top_k": 1}')
    expected = {"max_tokens": 99, "reasoning_effort": "none", "temperature": 0.2, "top_k": 1}
    assert fields_of(server.seen[0]) == expected


@pytest.mark.parametrize("setting", ["top_k=1", "[]"])
def test_extra_fields_must_be_a_json_object(server, setting):
    with pytest.raises(UsageError, match="JSON object"):
        write(server, extra_body=setting)


def test_fields_that_a_server_refuses_are_renamed_or_dropped_once(server):
    refusals = {
        "max_tokens": (400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        "temperature": (400, "'temperature' does not support 0 with this model."),
        "logprobs": (403, "You are not allowed to request logprobs from this model"),
        "reasoning_effort": (400, 'invalid think value: "none"'),
    }

    def reply(body):
        refused = [(*refusals[name], {}) for name in refusals if name in body]
        return refused[0] if refused else completion("A cat.")

    server.reply = reply
    assert write(server, range(2), concurrency=1) == [[Answer("A cat.", True)]] * 2
    assert len(server.seen) == len(refusals) + 2
    assert fields_of(server.seen[-1]) == {"max_completion_tokens": 2048}


def test_a_complaint_that_repeats_the_request_costs_later_photos_no_field(server):
    server.reply = lambda body: (
        (400, {"input": body}, {}) if picture_in(body).width == 30 else completion("A cat.")
    )
    failed, _ = write(server, [photo(0, (30, 30)), photo(1)], concurrency=1)
    assert isinstance(failed, PhotoError)
    assert fields_of(server.seen[-1]) == fields_of(server.seen[0])


def test_the_likelihood_is_the_captions_and_not_the_thinkings(server):
    scores = {"Hmm": -9, "</think>": -9, "A": -0.1, " cat": -0.5, ".": -0.3, "<|im_end|>": -9}
    status, body, headers = completion("A cat.", reasoning_content="Hmm")
    tokens = [{"token": token, "logprob": score} for token, score in scores.items()]
    body["choices"][0]["logprobs"] = {"content": tokens}
    server.reply = lambda _: (status, body, headers)
    assert write(server)[0][0].likelihood == pytest.approx(-0.3)


ODD_KEY = "sk-Ab3/x+Yz<9>&0123456789/abcdef"


@pytest.mark.parametrize("written", [str, str.lower, quote_plus, html.escape, lambda key: key[:20]])
@pytest.mark.parametrize(
    "reply",
    [
        lambda key: completion(f"A sign that reads {key}."),
        lambda key: completion(f"Sorry, {key} has no credit."),
        lambda key: completion(None, refusal={"key": key}),
        lambda key: completion("x" * 185 + key, "content_filter"),
        *(lambda key, status=status: (status, {"error": key}, {}) for status in (302, 400, 503)),
    ],
)
def test_a_key_that_the_server_quotes_goes_no_further(server, monkeypatch, reply, written):
    monkeypatch.setenv("CUTLINE_API_KEY", ODD_KEY)
    server.reply = lambda body: reply(written(ODD_KEY))
    try:
        [told] = write(server, retries=0)
    except CutlineError as error:
        told = error
    assert isinstance(told, Exception)
    assert "ab3" not in str(told).lower() and "6789" not in str(told)


def test_a_word_given_for_a_key_fails_no_caption_that_has_it(server, monkeypatch):
    monkeypatch.setenv("CUTLINE_API_KEY", "EMPTY")
    server.reply = lambda body: completion("An empty street.")
    assert write(server) == [[Answer("An empty street.", True)]]
    server.reply = lambda body: completion("You sent Bearer EMPTY.")
    assert "quotes the key" in str(write(server)[0])


def test_a_server_that_hangs_times_out(server):
    released = threading.Event()
    server.reply = lambda body: released.wait(60) and completion("Late.")
    with pytest.raises(CutlineError, match=r"(?s)does not answer.*raise api\.timeout"):
        write(server, timeout=0.05, retries=1)
    released.set()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (None, "no default"),
        ("localhost:1", "must be like"),
        ("http://a:b@127.0.0.1/v1", "password"),
    ],
)
def test_the_address_is_the_users_to_give(cli, tmp_path, url, message):
    options = ["--set", f"api.url={url}"] if url else []
    done = cli("caption", write_photos(tmp_path, 1), "--captioner", "api:big", *options)
    assert done.status == 2 and message in done.err


@pytest.mark.slow
def test_a_server_that_is_down_fails_no_photo_and_its_sentences_reach_photos_whole(
    cli, sql, server, world, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("CUTLINE_API_KEY", KEY)
    shutil.copytree(world.home, workspace.root)
    settings = world.encoders | {"api.url": server.url, "api.retries": 0}
    command = ["caption", write_photos(tmp_path, 3), "--captioner", "api:big", "--without=keywords"]
    command += [
        "--memory=scenes",
        "--model=scenes",
        *(f"--set={k}={v}" for k, v in settings.items()),
    ]
    server.reply = lambda body: (502, {}, {})
    down = cli(*command)
    assert down.status == 1 and "does not answer" in down.err
    assert sql("FROM stage_failures") == sql("FROM failures") == []

    tabby = "A ginger tabby cat with green eyes looks into the camera from a few inches away."
    replies = iter([tabby, f"It is a cat.\n</think>\n\n{tabby}", f"Here's a caption:\n\n{tabby}"])
    server.reply = lambda body: completion(next(replies))
    assert cli(*command).status == 0
    rows = sql(
        "SELECT photos.caption, model, retrieved <> [] AS grounded "
        "FROM photos JOIN evidence USING (run_id, path)"
    )
    assert rows == [{"caption": tabby, "model": "good:big", "grounded": True}] * 3
    files = [path for path in workspace.root.rglob("*") if path.is_file()]
    assert KEY not in str(sql("FROM runs")) and not any(
        KEY.encode() in f.read_bytes() for f in files
    )


@pytest.mark.slow
def test_a_catalogue_imported_first_gives_that_run_its_context(
    cli, sql, world, server, workspace, tmp_path
):
    shutil.copytree(world.home, workspace.root)
    (folder := tmp_path / "scans").mkdir()
    photo(0).save(folder / "a.jpg")
    (table := tmp_path / "c.csv").write_text("file,title,date\na.jpg,Rex,1931\nb.jpg,Tom,")
    assert "2 rows will wait" in cli("catalogue", "import", table).err
    settings = world.encoders | {"api.url": server.url}
    command = ["caption", folder, "--captioner", "api:big", "--without=keywords", "--context"]
    command += ["--memory=scenes", "--model=scenes"]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    assert cli(*command).status == 0 and "entry is: Rex, 1931." in str(server.seen)
    # Neither the rows' joining nor importing them again makes a.jpg be captioned again.
    server.seen.clear()
    photo(1).save(folder / "b.jpg")
    assert cli("catalogue", "import", table).status == cli(*command).status == 0
    assert server.seen and all("entry is: Tom." in str(request) for request in server.seen)
    assert sql("SELECT title FROM catalogue ORDER BY path") == [{"title": "Rex"}, {"title": "Tom"}]
