#!/bin/sh
# petbridge in one file. The program follows this script as an archive, which is unpacked once
# for each build. The odd variable name keeps clear of the environment that petbridge inherits.
_petbridge=${XDG_CACHE_HOME:-${HOME:?petbridge needs HOME to find its cache}/.cache}/petbridge

if [ ! -x "$_petbridge/@BUILD@/petbridge" ]; then
    (
        PATH=/usr/bin:/bin:$PATH
        umask 077
        mkdir -p "$_petbridge" && scratch=$(mktemp -d "$_petbridge/unpacking.XXXXXX") || exit
        trap 'rm -rf "$scratch"' EXIT
        # One rename shows the whole folder at once. If another start has won, it just fails.
        tail -n +@ARCHIVE_LINE@ "$0" | tar -xmozf - -C "$scratch" &&
            mv "$scratch"/* "$_petbridge/" 2>/dev/null
    ) </dev/null >&2
fi
if [ ! -x "$_petbridge/@BUILD@/petbridge" ] || [ ! -O "$_petbridge" ]; then
    echo "Error: petbridge cannot unpack itself into $_petbridge. Delete that folder, or set" \
        "XDG_CACHE_HOME to a folder of your own that has room and may hold programs. If tar" \
        "complained above, get the file again." >&2
    exit 1
fi
exec "$_petbridge/@BUILD@/petbridge" "$0" "$@"
