# shellcheck shell=bash

# Longer than the watchdog and a restart together.
PATIENCE=90

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# is EXPECTED COMMAND...
is() {
    local found
    found=$("${@:2}" 2>&1) && [[ $found == "$1" ]] && return
    echo "${*:2}: expected success and '$1', found '$found'" >&2
    return 1
}

# says PATTERN COMMAND..., whatever its exit code.
says() {
    local found
    found=$("${@:2}" 2>&1) || true
    [[ $found =~ $1 ]] && return
    echo "${*:2}: expected /$1/, found '$found'" >&2
    return 1
}

# `set -e` ignores a command that starts with `!`.
never() {
    if "$@" >/dev/null 2>&1; then fail "$* succeeded"; fi
}

eventually() {
    local deadline=$((SECONDS + PATIENCE))
    until "$@" >/dev/null 2>&1; do
        # The last try shows why.
        ((SECONDS < deadline)) || { "$@" && break; } || fail "gave up waiting for: $*"
        sleep 0.2
    done
}
