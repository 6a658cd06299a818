"""Starts a Chromium that reaches only this machine. It needs Playwright, from the `dev` extra."""

import os
import shutil

from playwright.async_api import Browser, Playwright

# The headless shell is the same engine with no window around it, and a new page costs it far less.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--disable-background-networking",
    "--disable-quic",
    "--allow-loopback-in-peer-connection",
    "--disable-features=WebRtcHideLocalIpsWithMdns",  # or it announces itself by multicast
)


def find_chromium() -> str | None:
    """The program named by CHROMIUM or found on PATH. None leaves Playwright to use its own."""
    names = (os.environ.get("CHROMIUM", _NAMES[0]), *_NAMES)
    return next(filter(None, map(shutil.which, names)), None)


async def launch_chromium(playwright: Playwright, *flags: str, local_name: str | None = None) -> Browser:
    """`local_name` is a host name that the browser takes for another machine, and finds on loopback."""
    rules = [f"MAP {local_name} 127.0.0.1"] if local_name else []
    rules += ["MAP * ~NOTFOUND", "EXCLUDE 127.0.0.1", "EXCLUDE localhost"]
    arguments = [*_FLAGS, f"--host-resolver-rules={', '.join(rules)}", *flags]
    return await playwright.chromium.launch(executable_path=find_chromium(), args=arguments)
