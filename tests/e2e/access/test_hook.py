"""The hook finds the server from what people type, and says why it is refused."""

import pytest

from rankwatch.transport.url import parse_address
from tests.e2e.access.clients import TOKEN, run_job, wait_for_failure
from tests.support.processes import free_port


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("node7:8642", "http://node7:8642"),
        ("node7", "http://node7:8642"),
        ("http://node7:8642/", "http://node7:8642"),
        ("ws://node7:8642", "http://node7:8642"),
        ("ws://node7:8642/api/v1/ingest", "http://node7:8642"),
        ("WSS://Hub/watch//", "https://hub:443/watch"),
        ("http://node7:8642/?job=a:b#token=c", "http://node7:8642"),
        ("[fd00::7]:9000/", "http://[fd00::7]:9000"),
        ("fd00::7", "http://[fd00::7]:8642"),
        ("::1/", "http://[::1]:8642"),
        (' " http:// node7 : 8642 / "\r\n', "http://node7:8642"),
        ("https://hub/user/zoë", "https://hub:443/user/zo%C3%AB"),
    ],
)
def test_a_url_as_typed(typed, meant):
    assert parse_address(typed).url == parse_address(meant).url == meant


@pytest.mark.parametrize(
    ("typed", "named"), [("ftp://a", "http"), (":8642", "host"), ("a b", "host"), ("a:x", "port")]
)
def test_a_url_that_cannot_work(typed, named):
    with pytest.raises(ValueError, match=named):
        parse_address(typed)


def test_a_job_reports_with_the_token_and_past_any_proxy(guarded, tmp_path):
    nobody = f"http://127.0.0.1:{free_port()}"
    env = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "all_proxy"), nobody)
    env |= {"no_proxy": None, "NO_PROXY": None, "RANKWATCH_TOKEN": f" {TOKEN}\n"}
    job = run_job(f" ws://localhost:{guarded.port}/ ", tmp_path, **env)
    wait_for_failure(guarded, job.name)


@pytest.mark.parametrize(
    ("token", "named"),
    [(None, "set RANKWATCH_TOKEN"), ("hunter2", "check RANKWATCH_TOKEN"), ("hunter2\né", "ASCII")],
)
def test_a_refused_job_is_told_why(guarded, tmp_path, token, named):
    output = run_job(guarded.url, tmp_path, RANKWATCH_TOKEN=token).output()
    assert named in output
    assert "hunter2" not in output
