"""The Firefox on PATH, driven over Marionette, its own protocol. Playwright drives only a build of its own."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.server import eventually

BACKSPACE, ENTER = "\ue003", "\ue006"


@contextmanager
def firefox(profile, language):
    path = shutil.which("firefox-esr")
    assert path, "These tests need firefox-esr on PATH."
    # With no DNS, it reaches only the addresses that a test gives it.
    preferences = {"marionette.port": 0, "intl.accept_languages": language, "network.dns.disabled": True}
    preferences |= {"network.proxy.type": 0, "dom.ipc.processPrelaunch.enabled": False}
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in preferences.items()))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            announced = profile / "MarionetteActivePort"
            port = int(eventually(lambda: announced.exists() and announced.read_text()))
            with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rwb") as stream:
                yield Marionette(stream)
        finally:
            process.kill()


class Marionette:
    """Each message is its length, a colon and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self._call("NewSession")

    def visit(self, address):
        self._call("Navigate", url=address)

    def back(self):
        self._call("Back")

    def run(self, script, *args):
        return self._call("ExecuteScript", script=script, args=args)["value"]

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.textContent ?? ''", selector)

    def enter(self, selector, text):
        """Type over what the field holds, key by key, and press Enter."""
        [element] = self._call("FindElement", using="css selector", value=selector)["value"].values()
        held = self._call("GetElementProperty", id=element, name="value")["value"]
        self._call("ElementSendKeys", id=element, text=BACKSPACE * len(held) + text + ENTER)

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox hung up."
            length += byte
        return json.loads(self._stream.read(int(length)))
