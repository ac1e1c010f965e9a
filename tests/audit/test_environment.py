"""What an audited program is not given."""

import pytest

from nanocore.audit.environment import without_secrets

WITHHELD = dict.fromkeys(["DB_PASS", "MYSQL_PWD", "PGPASSWORD", "GPG_PASSPHRASE", "ADMIN_PW"], "x")
WITHHELD |= {
    "DATABASE_URL": "postgres://app:x@db/shop",
    "REDIS_URL": "redis://:x@cache",
    "ODBC": "Server=db;Uid=app;Pwd=x",
    "GH": "ghp_" + "a" * 36,
    "SLACK": "xoxb-" + "1" * 20,
    "SIGNING": "-----BEGIN RSA PRIVATE KEY-----",
}
PASSED = dict.fromkeys(["PWD", "OLDPWD", "SSH_ASKPASS", "BYPASS_CACHE", "TIKTOKEN_CACHE_DIR"], "/a")
PASSED |= {"DATABASE_URL": "postgres://app@db:5432/shop", "INDEX": "http://mirror:8080/@scope"}


@pytest.mark.parametrize(("name", "value"), [*WITHHELD.items(), *PASSED.items()])
def test_only_a_variable_that_looks_like_a_credential_is_withheld(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert (name in without_secrets()) == (PASSED.get(name) == value)
