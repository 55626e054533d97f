"""Drives headless Chromium through its DevTools pipe."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
READY = "new Promise(done => setInterval(() => document.body?.dataset.ready && done(+document.body.dataset.ready), 10))"
# Keeps the texts of each canvas's last frame, which begins when the canvas is scaled.
NOTE_TEXTS = """{
const drawing = CanvasRenderingContext2D.prototype, { fillText, scale } = drawing;
drawing.scale = function (...values) { this.canvas.texts = []; scale.apply(this, values); };
drawing.fillText = function (...values) { this.canvas.texts.push(values); fillText.apply(this, values); };
}"""
KEY_CODES = {"Tab": 9, "Enter": 13, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Page:
    def __init__(self, process):
        self.process, self.session, self.events, self.buffer, self.calls = process, None, [], b"", 0
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", targetId=target["targetId"], flatten=True)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=NOTE_TEXTS)
        self.screen()

    def screen(self, width=1400, scale=1, theme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=2400, deviceScaleFactor=scale, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])

    def _receive(self):
        while b"\0" not in self.buffer:
            self.buffer += (data := os.read(self.process.stdout.fileno(), 1 << 20))
            assert data, "the browser ended"
        message, self.buffer = self.buffer.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params}
        self.process.stdin.write(
            json.dumps(request | ({"sessionId": self.session} if self.session else {})).encode() + b"\0"
        )
        self.process.stdin.flush()
        while (reply := self._receive()).get("id") != self.calls:
            pass
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        """Returns the milliseconds until everything was drawn."""
        return self._load("Page.navigate", url=Path(path).resolve().as_uri())

    def back(self):
        history = self.call("Page.getNavigationHistory")
        self._load("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])

    def _load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self._receive()
        assert not self.errors()
        return self.evaluate(f"Promise.resolve(timelineReady).then(() => {READY})")

    def errors(self):
        logged = [event for event in self.seen("Log.entryAdded") if event["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + logged

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def each(self, selector, expression="e.textContent"):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def rows(self, table):
        return self.each(f"{table} > tbody > tr:not(.detail)", "[...e.cells].map(cell => cell.textContent)")

    def drawn(self, chart):
        """The texts on a chart, each with its height."""
        return {text: y for text, _, y in self.each(f"#{chart}-canvas", "e.texts")[0]}

    def press(self, *keys, shift=False):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0), "modifiers": 8 if shift else 0}
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def tab_to(self, selector):
        """Presses Tab until the element has the focus."""
        for _ in range(100):
            if self.evaluate(f"document.activeElement.matches({json.dumps(selector)})"):
                return
            self.press("Tab")
        raise AssertionError(f"Tab does not reach {selector}")

    def mouse(self, selector, x=0.5, y=0.5, click=False):
        """Moves to a point of an element, given as fractions of its size."""
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[0]
        if not 0 <= box["top"] <= box["bottom"] <= 2400:
            self.evaluate(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
            box = self.each(selector, "e.getBoundingClientRect().toJSON()")[0]
        point = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
        for kind in ("mousePressed", "mouseReleased") * click:
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)


@contextmanager
def browser():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        # Without its cache, Back loads a page again and restores the values of its inputs.
        flags += ["--disable-quic", "--disable-sync", "--no-first-run", "--disable-features=BackForwardCache"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # It does not start as root otherwise.
        flags += ["--remote-debugging-pipe", f"--user-data-dir={folder}"]
        # Chromium takes commands on descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Page(process)
            finally:
                process.terminate()
