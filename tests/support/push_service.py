"""A push service on loopback. It decrypts by RFC 8291 itself, as a browser would."""

import base64
import json
import os

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from tests.support.receiver import Receiver

CURVE = ec.SECP256R1()
POINT = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint


def _encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def _derive(length, salt, info, secret):
    return HKDF(hashes.SHA256(), length, salt, info).derive(secret)


class PushService(Receiver):
    def __init__(self):
        super().__init__(self._decrypt)
        self._key, self._auth = ec.generate_private_key(CURVE), os.urandom(16)
        self._point = self._key.public_key().public_bytes(*POINT)
        keys = {"p256dh": _encoded(self._point), "auth": _encoded(self._auth)}
        self.subscription = {"endpoint": f"{self.url}/push/1", "keys": keys}

    def _decrypt(self, body):
        salt, sender, sealed = body[:16], body[21:86], body[86:]
        theirs = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, sender)
        shared = self._key.exchange(ec.ECDH(), theirs)
        secret = _derive(32, self._auth, b"WebPush: info\0" + self._point + sender, shared)
        key = _derive(16, salt, b"Content-Encoding: aes128gcm\0", secret)
        nonce = _derive(12, salt, b"Content-Encoding: nonce\0", secret)
        plain = AESGCM(key).decrypt(nonce, sealed, None)
        return json.loads(plain.rstrip(b"\0").removesuffix(b"\2"))

    def claims(self, hubs_key):
        """Of the last push. Raises unless that key signed them."""
        token, key = (
            self.requests[-1].headers["Authorization"].removeprefix("vapid t=").split(", k=")
        )
        signed, _, signature = token.rpartition(".")
        halves = (int.from_bytes(_decoded(signature)[start : start + 32]) for start in (0, 32))
        assert key == hubs_key
        ec.EllipticCurvePublicKey.from_encoded_point(CURVE, _decoded(key)).verify(
            utils.encode_dss_signature(*halves), signed.encode(), ec.ECDSA(hashes.SHA256())
        )
        return json.loads(_decoded(signed.partition(".")[2]))
