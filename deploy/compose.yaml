# Four replicas on one machine, for trying things out. They share a volume, which holds every key.
#   docker compose run --rm init    # once
#   docker compose up -d
#   docker compose run --rm client kv put greeting hello
name: quorate

x-quorate: &quorate
  image: localhost/quorate:latest
  pull_policy: never
  volumes: ["cluster:/var/lib/quorate"]
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-replica: &replica
  <<: *quorate
  restart: unless-stopped
  # A leader hands over before it stops.
  stop_grace_period: 90s

services:
  init:
    <<: *quorate
    profiles: [tools]
    command: [init, /var/lib/quorate, --hosts, "replica-0,replica-1,replica-2,replica-3"]

  replica-0:
    <<: *replica
    command: [run, node-0/node.toml]
  replica-1:
    <<: *replica
    command: [run, node-1/node.toml]
  replica-2:
    <<: *replica
    command: [run, node-2/node.toml]
  replica-3:
    <<: *replica
    command: [run, node-3/node.toml]

  client:
    <<: *quorate
    profiles: [tools]
    # As process 1, a command would ignore Ctrl-C.
    init: true
    environment:
      QUORATE_CLUSTER: /var/lib/quorate/cluster.toml
      QUORATE_KEY: /var/lib/quorate/client.pem
    command: [status]

volumes:
  cluster:
