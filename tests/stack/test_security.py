"""TLS to the registry and to Oracle, each behind a relay, and what the log keeps to itself."""

import pytest

from harness.certificates import Authority
from harness.database import row
from harness.monitor import Monitor
from harness.promises import assert_kept
from harness.relay import oracle_relay, registry_relay
from harness.services import LOOPBACK, setting

pytestmark = pytest.mark.local

PASSWORD = 'p@ss:w/rd #%41?"é'
ELSEWHERE = "DNS:elsewhere.invalid"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "ca")


@pytest.fixture
def table(db):
    return db.table(rows=[row(1)])


@pytest.fixture
def pipeline(pipeline_for, table):
    return pipeline_for(table)


def use_registry(pipeline, url, **changes):
    login = {"url": url, "user": "me@shop", "password": "${SECRET}", "ca_file": "ca/ca.crt"}
    pipeline.config["schema_registry"] = {k: v for k, v in (login | changes).items() if v}
    return pipeline.command("run", "--once", SECRET=PASSWORD, HIGHWATER_LOG="debug")


def test_a_registry_with_a_private_ca_takes_a_password_of_any_characters(
    pipeline, table, authority
):
    with registry_relay(authority.server(), "me@shop", PASSWORD) as url:
        use_registry(pipeline, url).succeeds().assert_hides(PASSWORD)
        # The second start also fetches a schema.
        use_registry(pipeline, url).succeeds()

    assert_kept(pipeline, table)


def test_a_ca_bundle_joined_from_windows_files_is_read_whole(pipeline, authority, tmp_path):
    parts = [Authority(tmp_path / "stranger").certificate, authority.certificate]
    bundle = "".join(f"\ufeff{part.read_text()}" for part in parts)
    (tmp_path / "bundle.crt").write_text(bundle, encoding="utf-8", newline="\r\n")

    with registry_relay(authority.server(), "me@shop", PASSWORD) as url:
        use_registry(pipeline, url, ca_file="bundle.crt").succeeds()


def test_a_registry_that_is_not_trusted_or_refuses_the_login_is_explained(
    pipeline, authority, tmp_path
):
    Authority(tmp_path / "stranger")
    with registry_relay(authority.server(), "me@shop", PASSWORD) as url:
        refused = use_registry(pipeline, url, password="no")
        assert "schema_registry.password" in refused.fails()
        assert refused.wait() == 3
        for ca_file in [None, "stranger/stranger.crt", "missing.crt", "ca/ca.key"]:
            assert "ca_file" in use_registry(pipeline, url, ca_file=ca_file).fails()
    with registry_relay(authority.server(host=ELSEWHERE), "me@shop", PASSWORD) as url:
        assert "mismatch" in use_registry(pipeline, url).fails()


def use_wallet(pipeline, relay, pem, **more):
    wallet = pipeline.directory / "wallet"
    wallet.mkdir(exist_ok=True)
    (wallet / "ewallet.pem").write_text(pem.read_text())
    connect = f"tcps://{LOOPBACK}:{relay.port}/{relay.service}"
    pipeline.config["oracle"] |= {"connect": connect, "wallet": "wallet", **more}
    return pipeline


def test_oracle_is_read_over_tls_with_its_ca_in_a_wallet(pipeline, table, authority):
    with oracle_relay(authority.server()) as relay:
        use_wallet(pipeline, relay, authority.certificate).once()

    assert_kept(pipeline, table)


def test_oracle_hears_nothing_unless_its_certificate_has_the_right_ca_and_name(
    pipeline, authority, tmp_path
):
    stranger = Authority(tmp_path / "stranger")
    for tls, cause in [
        (stranger.server(), "UnknownIssuer"),
        (authority.server(host=ELSEWHERE), "not valid for name"),
    ]:
        with oracle_relay(tls) as relay:
            message = use_wallet(pipeline, relay, authority.certificate).refuses()
            assert cause in message
            assert "oracle.wallet" in message
            assert not relay.sent


def test_a_wallet_needs_its_password_and_tls(pipeline, authority):
    locked = authority.issue("client", password="right")
    with oracle_relay(authority.server()) as relay:
        message = use_wallet(pipeline, relay, locked, wallet_password=PASSWORD).refuses()
        assert "oracle.wallet_password" in message
        assert PASSWORD not in message
        # The key opens. The driver then trusts only public CAs.
        message = use_wallet(pipeline, relay, locked, wallet_password="right").refuses()
        assert "UnknownIssuer" in message

    pipeline.config["oracle"]["connect"] = setting("ORACLE_CONNECT")
    assert "tcps://" in pipeline.refuses()


def test_no_row_value_reaches_the_log_or_the_metrics(db, pipeline_for):
    tables = [db.table(rows=[row(1, "private-a")]), db.table(None, rows=[row(1, "private-b")])]
    monitor = Monitor(pipeline_for(*tables, scan_budget=1), HIGHWATER_LOG="trace")

    def published(count):
        return all(monitor.metric("events_total", table=t.qualified) == count for t in tables)

    monitor.until(lambda: published(1), "the loads")
    db.commit(*(f"UPDATE {table} SET name = 'private-c'" for table in tables))
    monitor.until(lambda: published(2), "the updates")

    assert "private" not in monitor.get("/metrics")[1]
    monitor.process.terminate()
    assert "DEBUG" in monitor.process.stderr
    monitor.process.assert_hides("private")
