#!/bin/sh
# Install the programs that the tests need and this machine lacks, in one run of apt.
#
#     scripts/install_programs.sh [web] [chromium] [firefox] [network]
set -eu
PATH="$PATH:/usr/sbin:/sbin"
missing=

has() {
  for name; do command -v "$name" >/dev/null && return; done
  return 1
}
need() { has "$1" || missing="$missing $2"; }
is_linux() { [ "$(uname)" = Linux ]; }
is_root() { [ "$(id -u)" = 0 ]; }
as_root() { if is_root; then "$@"; else sudo "$@"; fi; }

for group; do
  case $group in
  web) # One test runs configs/nginx.conf, and one bundles voxwire.js. npm fetches Kokoro's voices and 3D renderers.
    need nginx nginx-light; need esbuild esbuild; need npm npm ;;
  chromium) # Only Debian has this package. Elsewhere, and without root, `make browser` gets Playwright's own.
    if is_root && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then
      has "${CHROMIUM:-chromium-headless-shell}" chromium chromium-browser google-chrome ||
        missing="$missing chromium-headless-shell fonts-dejavu-core"
    fi ;;
  firefox) # It plays nothing without a sound card, so PulseAudio simulates one.
    if is_linux; then
      has "${FIREFOX:-firefox-esr}" || need firefox firefox-esr
      need pulseaudio pulseaudio; need pactl pulseaudio-utils
    fi ;;
  network) # tests/network builds NATs out of Linux namespaces.
    if is_linux; then need ip iproute2; need nft nftables; need turnserver coturn; fi ;;
  *) echo "There is no group of programs named $group." >&2; exit 2 ;;
  esac
done
[ -n "$missing" ] || exit 0

# Debian's coturn would start as a public service, so that is masked.
if_coturn() { case $missing in *coturn*) as_root sh -c "$1" ;; esac; }

# shellcheck disable=SC2086  # Each package is a word.
has apt-get && as_root apt-get update &&
  if_coturn 'mkdir -p /etc/systemd/system && ln -sf /dev/null /etc/systemd/system/coturn.service' &&
  as_root apt-get install --yes --no-install-recommends $missing &&
  if_coturn 'update-rc.d coturn disable; invoke-rc.d coturn stop; true' &&
  exit 0
echo "The tests need these packages:$missing. Install them, and run this again." >&2
exit 1
