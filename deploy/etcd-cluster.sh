# shellcheck shell=bash disable=SC2034,SC2154
# Sourced from the root of the repository, with $quorate set. Runs a cluster, its etcd front end and their clients
# on loopback, in a scratch folder. The folder and every process are gone when the script ends.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/quorate
scratch=$(mktemp -d)
declare -A pids=()

clean_up() {
    trap '' INT TERM
    # None of their data is kept, so none needs a clean stop.
    { kill -9 "${pids[@]}" || true; wait; } 2>/dev/null
    rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

fail() {
    tail -n 8 "$scratch"/*.log >&2 || true
    echo "FAILED: $*" >&2
    exit 1
}

# Usage: conda_install FOLDER PACKAGE...
conda_install() {
    [[ ! -e $1/installed ]] || return 0
    command -v micromamba >/dev/null || { echo "This needs micromamba, to install ${*:2}." >&2 && exit 1; }
    echo "Installing conda-forge's ${*:2} into $1" >&2
    micromamba create -y -q -p "$1" -c conda-forge "${@:2}" >&2
    touch "$1/installed"
}

# Usage: start NAME COMMAND...
start() {
    "${@:2}" >"$scratch/$1.log" 2>&1 &
    pids[$1]=$!
}

# Usage: stop NAME [SIGNAL]
stop() {
    { kill -s "${2:-KILL}" "${pids[$1]}"; wait "${pids[$1]}" || true; } 2>/dev/null
    unset "pids[$1]"
}

none_failed() {
    local name
    for name in "${!pids[@]}"; do
        kill -0 "${pids[$name]}" 2>/dev/null || wait "${pids[$name]}" || fail "$name has failed"
    done
}

eventually() {
    local deadline=$((SECONDS + 120))
    until "$@" >"$scratch/waiting.log" 2>&1; do
        none_failed
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.1
    done
}

# Usage: prints TEXT COMMAND...
prints() {
    local got
    got=$("${@:2}") && diff <(echo "$1") <(echo "$got")
}

expect() {
    prints "$@" >&2 || fail "wrong answer from: ${*:2}"
}

status_is() {
    "$quorate" status --json | jq --exit-status "$1"
}

# Prints the first of 100 unused ports, below those that the kernel hands out.
free_ports() {
    local base port used
    used=$(cat /proc/net/{tcp,udp}* | awk '{ sub(/.*:/, "", $2); print $2 }')
    for base in $(seq 20000 100 32000 | shuf); do
        port=$(seq "$base" $((base + 99)) | xargs printf '%04X\n')
        grep --quiet --line-regexp --fixed-strings "$port" <<<"$used" || { echo "$base" && return; }
    done
    fail "no ports are free"
}

# Usage: start_cluster REPLICAS [LIAR]
# Sets endpoint, cacert, cert and key, for etcd's clients. The ten ports from spare_port are the caller's.
start_cluster() {
    local base id flags
    base=$(free_ports)
    spare_port=$((base + 90))
    "$quorate" init "$scratch/cluster" --testnet --replicas "$1" --base-port "$base" >/dev/null
    export QUORATE_CLUSTER=$scratch/cluster/cluster.toml QUORATE_KEY=$scratch/cluster/client.pem
    for ((id = 0; id < $1; id++)); do
        flags=()
        [[ $id != "${2:-}" ]] || flags=(--byzantine lie)
        start "replica-$id" "$quorate" run "$scratch/cluster/node-$id/node.toml" "${flags[@]}"
    done
    eventually status_is 'all(.replicas[]; .voting)'
    start front-end "$quorate" etcd --listen 127.0.0.1:0 --json
    eventually grep '^{.*}$' "$scratch/front-end.log"
    { read -r endpoint && read -r cacert && read -r cert && read -r key; } < <(
        grep '^{' "$scratch/front-end.log" | jq --raw-output '.endpoint, .cacert, .cert, .key'
    )
}
