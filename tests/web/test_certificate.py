"""The certificate of `phone --lan`."""

import ssl

from petbridge.web import certificate


def test_it_is_kept_until_its_last_month_or_a_new_address_and_is_then_renewed(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def fingerprint(day, address="127.0.0.1"):
        return certificate.load(tmp_path, address, 2_000_000_000 + day * 86400, tls)

    first = fingerprint(0)
    assert fingerprint(365) == first
    assert first != fingerprint(367) == fingerprint(700) != fingerprint(700, "::1")
    assert (tmp_path / certificate.FILE_NAME).stat().st_mode & 0o777 == 0o600
