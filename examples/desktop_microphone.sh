#!/bin/bash
# Offers the source "Restored-microphone" on PulseAudio or PipeWire, until it is stopped.
#     [LATENCY=ms] desktop_microphone.sh [SOURCE [flags of streambss run]]
set -eu
fail() { echo "$1" >&2; exit 1; }
index() { pactl list short sources | name=$1 awk -F '\t' '$2 == ENVIRON["name"] { print $1 }' | grep .; }
load() { pactl load-module "$@" channels=1 channel_map=mono rate=48000 format=float32le; }

name=${1:-$(pactl get-default-source)}
microphone=$(index "$name") || fail "there is no source $name: see pactl list short sources"
index streambss >/dev/null && fail "the source streambss exists already"

finish() {
    set +eu
    trap '' HUP INT TERM USR1
    pactl unload-module "$restored"  # first, so that nothing can be heard twice
    kill $(jobs -p)
    wait
    pactl unload-module "$sink"  # only now, or the server would move streambss to the loudspeakers
    pactl unload-module "$tap"
} 2>/dev/null
trap finish EXIT

# Without the microphone, the server would hand streambss the default source, which may be its own output.
trap 'fail "the microphone has gone away"' USR1
LC_ALL=C pactl subscribe 2>/dev/null > >(grep -q "'remove' on source #$microphone$" && kill -USR1 $$) &

# A program's stream follows when the default source changes. A remapping stays with its master.
tap=$(load module-remap-source master="$microphone" source_name=streambss_in \
    source_properties=device.description=streambss-in)
sink=$(load module-null-sink sink_name=streambss_out sink_properties=device.description=streambss-out norewinds=1)
restored=$(load module-remap-source master=streambss_out.monitor source_name=streambss \
    source_properties=device.description=Restored-microphone)

card="device:pulse?latency=${LATENCY:-80}"
PULSE_SOURCE=streambss_in PULSE_SINK=streambss_out streambss run "$card" "$card" --rate 48000 --channels 1 "${@:2}" <&0 &
wait $!
