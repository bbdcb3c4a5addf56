import pytest

from kernvet.hunt import patches
from kernvet.hunt.models import Endpoint, Models, Spent, Wasted
from kernvet.support.deadlines import Deadline
from kernvet.support.errors import InputError
from support.hunting import command
from support.scripted import Scripted, completion

pytest.importorskip("openai")
KEY = "key-0123456789"


def models_at(server, folder, **limits):
    endpoint = Endpoint(server.url, {"fixer": "m"}, KEY, **{"requests_per_minute": 60_000, **limits})
    return Models(endpoint, folder, Deadline.after(60))


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("", "empty"),
        (completion(None), "empty"),
        (completion("half a pat", ending="length"), "cut off"),
        ((200, {}, '{"choices": [{"mess'), "not JSON"),
        ((200, {}, '{"choices": 3}'), "empty"),
        ((200, {}, "[]"), "empty"),
        ((400, {}, "the prompt is too long"), "400: the prompt is too long"),
    ],
)
def test_a_bad_reply_wastes_one_try(reply, why, tmp_path):
    with Scripted(m=[reply, "good"]) as server:
        models = models_at(server, tmp_path)
        with pytest.raises(Wasted, match=why):
            models.ask("fixer", "1", "", "")
        assert models.ask("fixer", "2", "", "") == "good"


def test_a_busy_server_is_asked_again(tmp_path):
    with Scripted(m=[(429, {"Retry-After": "0"}, ""), (503, {"Retry-After": "0"}, ""), "good"]) as server:
        assert models_at(server, tmp_path).ask("fixer", "1", "", "") == "good"


def test_a_schema_is_sent_until_the_model_answers_only_without_it(tmp_path):
    form, refusal = patches.form({"k.cu": f"int a; // {KEY}\n\nint b;\n"}), (400, {}, "no")
    with Scripted(m=[refusal, refusal, "one", refusal, "two", "three"]) as server:
        models = models_at(server, tmp_path, reply_tokens=200)
        with pytest.raises(Wasted, match="400"):
            models.ask("fixer", "0", "", "too long, with or without", form)
        assert [models.ask("fixer", turn, "", "", form) for turn in "123"] == ["one", "two", "three"]
    requests = server.requests["m"]
    assert ["response_format" in request for request in requests] == [True, False, True, True, False, False]
    edits = requests[0]["response_format"]["json_schema"]["schema"]["properties"]["edits"]
    assert edits["items"]["properties"]["old"]["enum"] == ["int a; // [key]", "int b;"]
    assert server.prompts("m")[-1] == form.instructions


def test_the_rate_limit_and_the_budget_hold_and_a_reply_is_paid_for_once(tmp_path):
    with Scripted(m=["one", "two", "three"]) as server:
        slow = models_at(server, tmp_path, requests_per_minute=0.1)
        assert slow.ask("fixer", "1", "", "") == "one"
        with pytest.raises(Spent, match="rate limit"):
            slow.ask("fixer", "2", "", "")
        resumed = models_at(server, tmp_path, tokens=200)
        assert [resumed.ask("fixer", turn, "", "") for turn in "12"] == ["one", "two"]
        with pytest.raises(Spent, match="200 tokens"):
            resumed.ask("fixer", "3", "", "")
        assert not resumed.plays("fixer")
        assert [request["max_tokens"] for request in server.requests["m"]] == [2048, 100]


def test_the_key_goes_only_into_its_header(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "foreign")
    monkeypatch.setenv("OPENAI_ORG_ID", "foreign")
    with Scripted(m=[f"you sent {KEY}", (401, {}, f"bad key {KEY}")]) as server:
        models = models_at(server, tmp_path)
        assert models.ask("fixer", "1", "", f"// {KEY}") == "you sent [key]"
        with pytest.raises(InputError, match=r"401: bad key \[key\]"):
            models.ask("fixer", "2", "", "")
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert "foreign" not in str(server.headers[0])
    assert KEY not in "".join(path.read_text() for path in tmp_path.rglob("*.json")) + str(server.requests)


def test_a_redirect_is_not_followed(tmp_path):
    with (
        Scripted(m=["moved"]) as other,
        Scripted(m=[(307, {"Location": f"{other.url}/chat/completions"}, "")]) as server,
    ):
        with pytest.raises(InputError, match="307"):
            models_at(server, tmp_path).ask("fixer", "1", "", "")
        assert not other.requests


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "m"], "no default host"),
        (["--endpoint", "URL"], "needs --model"),
        (["--endpoint", "nowhere", "--model", "m"], "not an http"),
        (["--endpoint", "URL?key=hush", "--model", "m"], "password or a query"),
        (["--endpoint", "URL", "--model", "fixor=m"], "Did you mean `fixer`"),
        (["--endpoint", "URL", "--model", "m", "--key-variable", "hush"], "no such variable"),
        (["--tries", "0"], "1 or more"),
        (["--focus", "gone.diff"], "no such file"),
        (["--grid", "1"], "FILE is missing"),
        (["--tree", "."], "Give all three"),
    ],
)
def test_bad_flags_are_named(flags, message, capsys):
    with Scripted() as server:
        assert command("hunt", *(flag.replace("URL", server.url) for flag in flags))[0] == 2
    printed = capsys.readouterr().err
    assert message in printed and "hush" not in printed and not server.requests
