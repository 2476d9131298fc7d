# shellcheck shell=bash
# Each part starts with this. `run` gives it an empty folder and the image.

# shellcheck source=tests/systemd/assertions.sh
source ../systemd/assertions.sh
(($$ == 1)) || fail "start this through tests/containers/run, which gives it namespaces of its own"

# shellcheck disable=SC2034
deploy=$(realpath ../../deploy)
work=$1
archive=$2
cd "$work" || exit
# Process 1 ignores a signal that it has no handler for.
trap 'exit 1' INT TERM
ip link set lo up
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

# Loads the image into a podman that shares nothing with the host's.
start_podman() {
    local resolver
    resolver=$(realpath -m /etc/resolv.conf)
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    # The host's name servers are out of reach. Its file may have been in /run.
    echo 'nameserver 127.0.0.1' >resolv.conf
    [[ $resolver != /run/* ]] || install -D /dev/null "$resolver"
    mount --bind resolv.conf "$resolver"

    export CONTAINERS_CONF=$work/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf
    # These work even where the host is itself a container.
    cat >containers.conf <<CONF
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
network_config_dir = "$work/networks"
CONF
    cat >storage.conf <<CONF
[storage]
driver = "vfs"
graphroot = "$work/store"
runroot = "/run/store"
CONF
    trap stop_podman EXIT
    podman load --quiet --input "$archive" >/dev/null
}

stop_podman() {
    local status=$? name
    if ((status != 0)); then
        for name in $(podman ps --all --format '{{.Names}}'); do
            echo "-- $name"
            podman logs --tail 20 "$name" || true
        done >&2
    fi
    # The namespaces would end the containers, but leave their cgroups.
    podman rm --all --force --time 0 >/dev/null
}
