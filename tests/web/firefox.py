"""Starts the system's own Firefox, with its services off, on a 44.1 kHz sound card that PulseAudio pretends to be.

Playwright drives it over WebDriver BiDi. Firefox plays nothing without a sound card.
"""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess

from tests.serving import eventually
from tests.web.pages import OTHER_HOST

DEVICE_RATE = 44100
POLICIES = {
    **dict.fromkeys(["DisableAppUpdate", "DisableSystemAddonUpdate", "DisableTelemetry"], True),
    **dict.fromkeys(["DisableFirefoxAccounts", "DisableFirefoxStudies", "DisableRemoteImprovements"], True),
    **dict.fromkeys(["CaptivePortal", "ExtensionUpdate", "NetworkPrediction", "SearchSuggestEnabled"], False),
    "DNSOverHTTPS": {"Enabled": False},
    "OverrideFirstRunPage": "",
    "SkipTermsOfUse": True,
}
# Playwright's profile already turns off updates, reports and safe browsing.
OFFLINE = {
    "network.dns.disabled": True,
    "network.dns.localDomains": OTHER_HOST,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "media.peerconnection.ice.obfuscate_host_addresses": False,  # or it announces itself by multicast
    # With MOZ_DISABLE_NONLOCAL_CONNECTIONS, this is how Firefox knows of a test, and reads policies from our file.
    "security.turn_off_all_security_so_that_viruses_can_take_over_this_computer": True,
}
MEDIA = {
    # These keep a call on loopback. Without the permission, Firefox offers only the address of its default route.
    "media.peerconnection.ice.loopback": True,
    "media.peerconnection.ice.force_interface": "lo",
    "permissions.default.microphone": 1,
    "media.navigator.permission.disabled": True,
    "media.autoplay.default": 0,
}
FEW_PROCESSES = {"fission.autostart": False, "dom.ipc.processPrelaunch.enabled": False, "browser.newtab.preload": False}


class SoundCard:
    """A loudspeaker that plays into nothing, and a microphone that hears what `feed` is given."""

    def __init__(self, folder):
        self._socket = folder / "pulse"
        self.environment = {**os.environ, "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
        self.environment |= {"PULSE_SERVER": f"unix:{self._socket}-socket", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}

    @contextlib.asynccontextmanager
    async def running(self):
        modules = [f"module-null-sink sink_name={name} rate={DEVICE_RATE} norewinds=1" for name in ("speaker", "room")]
        modules += ["module-remap-source master=room.monitor source_name=microphone"]
        modules += [f"module-native-protocol-unix auth-anonymous=1 socket={self._socket}-socket"]
        flags = ["-n", "--exit-idle-time=-1", "--realtime=no", "--log-level=error"]
        daemon = await self._start("pulseaudio", *flags, *(f"--load={module}" for module in modules))
        try:
            await eventually(self._socket.with_name("pulse-socket").exists)
            await self.ask("set-default-sink", "speaker")
            await self.ask("set-default-source", "microphone")
            yield self
        finally:
            daemon.terminate()
            await daemon.wait()

    async def ask(self, *command):
        process = await self._start("pactl", *command, stdout=subprocess.PIPE)
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0
        return output

    async def feed(self, wav_file):
        """Plays the file into the microphone, once Firefox has opened it."""
        while "protocol-native" not in await self.ask("list", "short", "source-outputs"):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        player = await self._start("paplay", "--device=room", "--latency-msec=200", wav_file)
        try:
            await player.wait()
        finally:
            if player.returncode is None:
                player.terminate()
                await player.wait()

    async def _start(self, *command, **pipes):
        return await asyncio.create_subprocess_exec(*command, env=self.environment, **pipes)


async def launch_firefox(playwright, sound_card, folder):
    """The Firefox named by FIREFOX, or found on PATH."""
    path = next(filter(None, map(shutil.which, (os.environ.get("FIREFOX", "firefox-esr"), "firefox"))), None)
    assert path, "The tests need Firefox: install it, or name it in FIREFOX."
    (policies := folder / "policies.json").write_text(json.dumps({"policies": POLICIES}))
    return await playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=path,
        # With this variable, Firefox stops itself rather than connect to another machine.
        env=sound_card.environment | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
        firefox_user_prefs={**OFFLINE, **MEDIA, **FEW_PROCESSES, "browser.policies.alternatePath": str(policies)},
    )
