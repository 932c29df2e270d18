#!/bin/sh
# Passes a coding agent's hook to petbridge: sh hook.sh SOURCE [EVENT], payload on standard input.
# petbridge writes this file, and replaces it when the hub starts.
#
# It always exits 0, and prints only what the hub gave it to print. The payload holds prompts, so
# it stays in variables and pipes: a here-document would be a file in some shells.
exec 2>/dev/null
set +aeuvx
home=@HOME@
head=@HEAD@
curl=@CURL@

[ -t 0 ] && exit 0
# If one of these were exported, a large payload would keep every program from starting.
unset payload reply
# The locale is set only to spare `head` the time of loading another.
payload=$(LC_ALL=C "$head" -c @LIMIT@)
# Exit only after reading the payload: an agent that finds the pipe closed may report a hook error.
[ -e "$home/disabled/$1" ] || [ -n "$PETBRIDGE_TASK" ] && exit 0

post() {
    "$curl" -q -s --noproxy '*' --unix-socket "$home/hub.sock" -H Expect: "$@"
}

# The hub's reply is one line between two markers. Anything else is truncated, or not from the hub.
relay() {
    case $reply in
    'petbridge<'*'>petbridge')
        reply=${reply#petbridge<}
        printf %s "${reply%>petbridge}"
        exit 0
        ;;
    esac
}

# Succeeds if this hook needs no reply, and a channel reports it instead. The hub keeps a mark, a
# file in tool-marks, for each conversation with such a channel. It is valid while the hub lives.
is_told() {
    for mark in "$home"/tool-marks/*; do
        case $payload in '{"session_id":"'"${mark##*/}"'"'*)
            is_covered_by "$mark" && IFS=' ' read -r hub <"$home/hub.lock" && kill -0 "$hub"
            return
            ;;
        esac
    done
    return 1
}

# A mark covers every tool call but those that Claude Code's mod does not track. It also covers the
# one prompt whose id the channel has written beside it. That id is erased here, since a prompt that
# joins the turn later has it too.
is_covered_by() {
    case $payload in
    *'"tool_name":"WebFetch"'* | *'"tool_name":"WebSearch"'*) ;;
    *'"hook_event_name":"PreToolUse"'* | *'"hook_event_name":"PostToolUse'*) return 0 ;;
    *'"hook_event_name":"UserPromptSubmit"'*)
        read -r told <"$1.prompt" && true >"$1.prompt" || return 1
        case $payload in *'"prompt_id":"'"$told"'"'*) return 0 ;; esac
        ;;
    esac
    return 1
}

tried=
if [ -z "$PET_BRIDGE_URL" ] && [ -x "$curl" ] && [ -S "$home/hub.sock" ]; then
    is_told && exit 0
    reply=$(printf '%s\000' 1 "$1" "$2" $$ "$PPID" "$HOME" "$PETBRIDGE_SESSION" "$ST_AGENT" \
        "$ST_ROOT" "$payload" | post -m 1 --data-binary @- http://localhost/hooks)
    # curl exits 7 if it cannot connect. Otherwise the hub may have the hook, so do not resend it.
    [ $? = 7 ] || tried=--tried
    relay
    case $reply in 'petbridge hold '????????????????)
        # A person may answer. Until then the hub sends blank lines, so silence means it has hung.
        reply=$(post -gN -Y 1 -y 3 -d '' "http://localhost/hooks/held?ticket=${reply##* }")
        reply=${reply##*'
'}
        relay
        exit 0
        ;;
    esac
fi

# The status line comes many times a turn, and is not worth starting Python for.
[ "$2" = StatusLine ] && exit 0
reply=$(printf %s "$payload" |
    PETBRIDGE_HOME=$home @PETBRIDGE@ hook "$1" "$2" "--script=$$,$PPID" $tried)
relay
exit 0
