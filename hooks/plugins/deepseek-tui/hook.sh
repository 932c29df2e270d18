# Written by `petbridge agent add deepseek-tui`. Codewhale names the session only in the
# environment, so this puts it into the payload. Usage: hook.sh SOURCE EVENT
script="@SCRIPT@"
[ -r "$script" ] || exit 0

quoted() {
    printf %s "$1" | command -p tr -d '\001-\037' | LC_ALL=C command -p sed 's/[\\"]/\\&/g'
}

# The other events have no payload, and their standard input may be the terminal, so do not read it.
case $2 in
session_busy | session_idle | waiting_for_user) change=$(command -p cat) ;;
*) change= ;;
esac

exec /bin/sh "$script" "$1" "$2" <<END
{"session_id": "$(quoted "${DEEPSEEK_SESSION_ID-}")", "cwd": "$(quoted "${DEEPSEEK_WORKSPACE-}")",
 "change": ${change:-null}}
END
