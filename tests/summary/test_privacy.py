import pytest

from cleanupd.summary.phrases import quote
from cleanupd.summary.stored import render
from tests.summary.artifacts import iterations, json_verdict, make_folder, pytest_output, reviews

KEY = "Qx7" * 12


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        *((f"sent {start}{KEY} twice", "sent [hidden] twice") for start in ("ghp_", "glpat-", "sk-ant-", "xoxb-")),
        (f"'github_pat_{KEY[:7]}...{KEY[:9]}' != ''", "'[hidden]' != ''"),
        (f"AKIA{'Q7' * 8} eyJ{KEY}.{KEY}.{KEY}", "[hidden] [hidden]"),
        ("postgres://app:p@ss:w@db/app", "postgres://app:[hidden]@db/app"),
        (f"https://{KEY}@git.example/a", "https://[hidden]@git.example/a"),
        (f"Authorization: Bearer {KEY}", "Authorization: Bearer [hidden]"),
        ("GET /a?access_token=abc&page=2", "GET /a?access_token=[hidden]&page=2"),
        ("{'password': 'open sesame', 'n': 1}", "{'password': '[hidden]', 'n': 1}"),
        (f"API_KEY: {KEY}", "API_KEY: [hidden]"),
        ("-----BEGIN RSA PRIVATE KEY-----\\nMIIE", "-----BEGIN RSA PRIVATE KEY-----[hidden]"),
        (f"'a\\nghp_{KEY}' %0Aghp_{KEY}", "'a\\n[hidden]' %0A[hidden]"),
        ("db://a@corp:pa/ss1@db", "db://a@corp:[hidden]@db"),
        ("['psql', '--password', 'sesame']", "['psql', '--password', '[hidden]']"),
        (
            "Uid=sa;Pwd=sesame; STRIPE_KEY=abc DB_PASS='x'",
            "Uid=sa;Pwd=[hidden]; STRIPE_KEY=[hidden] DB_PASS='[hidden]'",
        ),
        ('{"password" : "x"}, password: opensesame', '{"password" : "[hidden]"}, password: [hidden]'),
        ("/tmp/pytest-of-Two Names/pytest-3", "/tmp/pytest-of-USER/pytest-3"),
        ("/tmp/pytest-of-login/pytest-3/a", "/tmp/pytest-of-USER/pytest-3/a"),
        ("'/tmp/py...of-login/pytest-3/a'", "'/tmp/py...USER/pytest-3/a'"),
        ("C:\\Users\\login\\AppData\\Temp\\pytest-of-login\\a", "~\\AppData\\Temp\\pytest-of-USER\\a"),
        ("/tmp/agent/-home-login-app/a", "/tmp/agent/-home-USER-app/a"),
    ],
)
def test_private_text_is_hidden_once_and_for_all(text, shown):
    assert quote(text) == shown == quote(shown)


@pytest.mark.parametrize(
    "text",
    [
        "Token handling: the token is logged",
        "Hardcoded secret: config.py:12 holds a key",
        "Unexpected token: '}'",
        "Basic OAuth2-based flow, and token refresh_v2_handler",
        "hf_hub_download_with_retry_v2 test_x[token=a]",
        "http://localhost:8080?email=a@b.c",
        "assert token == 'expired'",
        "Client(token=None, max_tokens=100)",
        "Basic authentication lacks a test",
        "http://localhost:8080/a@b git@example.com:a/b",
        "task-runner-with-a-very-long-name sk-learn",
    ],
)
def test_talk_of_secrets_stays(text):
    assert quote(text) == text


def test_no_part_of_a_summary_holds_a_secret_even_where_it_is_cut(tmp_path):
    secret = f"ghp_{KEY}"
    said = [f"{'x ' * padding}{secret} {'y ' * 200}" for padding in range(0, 160, 7)]
    failing = {f"test_{number}[{secret}]": f"OSError: {text}" for number, text in enumerate(said)}
    files = iterations(pytest_output(70, failing=failing), f"{secret}: not found")
    files |= reviews(json_verdict("REVISE", *said, summary=secret)) | {"000-lld.md": f"# {secret}"}
    assert [suffix for suffix, content in render(make_folder(tmp_path, files)).items() if b"Qx7" in content] == []
