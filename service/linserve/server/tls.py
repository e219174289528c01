"""The server's certificate and key, which are reread while it runs, so that a renewal needs no restart."""

import logging
import ssl
from pathlib import Path
from typing import NamedTuple, NoReturn

from linserve.errors import Invalid
from linserve.server import logs


class KeyPair(NamedTuple):
    """The two files' PEM text."""

    key: bytes
    chain: bytes


class Certificate:
    """The TLS certificate in service.

    `pair` and `context` are those of the last certificate and key that belonged together.
    """

    def __init__(self, chain_file: str | None, key_file: str | None) -> None:
        if not (chain_file and key_file):
            raise Invalid("TLS needs both --tls-cert and --tls-key.", "invalid_setting")
        self._chain_file, self._key_file = Path(chain_file), Path(key_file)
        self._fault: str | None = None
        self.pair, self.context = self._load()

    def reload(self) -> None:
        try:
            if self._read() != self.pair:
                self.pair, self.context = self._load()
                logs.event("certificate_reloaded")
            self._fault = None
        except Invalid as error:
            if error.message != self._fault:
                self._fault = error.message
                logs.event("certificate_not_reloaded", logging.ERROR, code=error.code, reason=error.message)

    def _read(self) -> KeyPair:
        try:
            return KeyPair(self._key_file.read_bytes(), self._chain_file.read_bytes())
        except OSError as error:
            raise _unusable(f"{error.filename}: {error.strerror}") from None

    def _load(self) -> tuple[KeyPair, ssl.SSLContext]:
        pair, context = self._read(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols(["http/1.1"])
        try:
            context.load_cert_chain(self._chain_file, self._key_file, _refuse_password)
        except OSError as error:
            is_mismatch = getattr(error, "reason", None) == "KEY_VALUES_MISMATCH"
            problem = (
                "The key is not the certificate's" if is_mismatch else "They must be a PEM certificate and its key"
            )
            raise _unusable(problem) from None
        # OpenSSL has read the files by itself, and gRPC must get the text that it accepted.
        if self._read() != pair:
            raise _unusable("They changed while they were read")
        return pair, context


def _refuse_password() -> NoReturn:
    raise _unusable("The key is encrypted. Decrypt it with `openssl pkey`")


def _unusable(problem: str) -> Invalid:
    return Invalid(f"The files of --tls-cert and --tls-key cannot be used. {problem}.", "invalid_certificate")
