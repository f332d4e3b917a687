"""Secrets leave a rank's text as it is decoded, and ordinary code and errors stay as they are."""

import pytest

from rankwatch.protocol import Error, Frame, Message, Report
from rankwatch.transport.encoding import encode
from rankwatch_server.ingest.decoding import decode

SECRET = "Zq7" * 12


def decoded(text):
    error = Error("OSError", text, site=Frame("train.py", 1, "main", text, True))
    found = decode(encode(Message(report=Report(0, 0.0, error=error)))).report.error
    return found.message, found.site.code


@pytest.mark.parametrize(
    "form",
    [
        'login(token="%s")',
        "wandb.login(key='%s')",
        'os.environ["AWS_SECRET_ACCESS_KEY"] = "%s"',
        'os.environ.setdefault("HF_TOKEN", "%s")',
        '{"password": "two words %s"}',
        'connect("postgresql://trainer:%s@db/runs")',
        "git clone https://%s@github.com/lab/model",
        "403 for https://bucket/shard?X-Amz-Signature=%s&part=2",
        '"Authorization": "Bearer %s"',
        "Command '['upload', '--api-key', '%s']' failed",
        "Invalid user token hf_%s",
        "https://hooks.slack.com/services/T0/B0/%s",
        'DB_PASSWORD = "%s…',
    ],
)
def test_a_secret_is_hidden_in_messages_and_in_source_lines(form):
    for text in decoded(form % SECRET):
        assert "Zq7" not in text
        assert "***" in text


@pytest.mark.parametrize("form", ["host=db password=%s sslmode=require", "api_key: %s is invalid"])
def test_a_secret_without_quotes_is_hidden_in_a_message(form):
    assert decoded(form % SECRET)[0] == form % "***"


@pytest.mark.parametrize(
    "text",
    [
        "out = model.generate(max_new_tokens=128, eos_token_id=2)",
        'AutoTokenizer.from_pretrained(name, pad_token="pad", unk_token="<unk>")',
        'token = os.environ["HF_TOKEN"]',
        "hf_hub_download_with_retries(repo)",
        "Invalid token: expected a number",
        "KeyError: 'input_ids'",
        "Connection closed by peer [10.0.0.1]:4242, see http://node0:8642/?run=5f2a",
    ],
)
def test_other_text_is_left_alone(text):
    assert decoded(text) == (text, text)
