CARGO := deploy/with-rocksdb cargo

.PHONY: build deb image python typescript examples demo demo-kubernetes test test-clients test-systemd test-containers test-install test-upgrade lint-rust lint deny bench model mutants mutants-rotating cargo-mutants fuzz

build:
	$(CARGO) build --locked --release

deb:
	ROCKSDB_STATIC=1 $(CARGO) build --locked --release
	rm -f target/quorate_*.deb
	deploy/deb/build target/release/quorate target

image:
	ROCKSDB_STATIC=1 $(CARGO) build --locked --release
	deploy/image/build target/release/quorate target/packages/quorate-image.tar

examples:
	deploy/with-wasm examples/modules/build

python:
	sdk/python/build

typescript:
	sdk/typescript/build

demo: build
	deploy/demo

# Needs micromamba.
demo-kubernetes: build
	deploy/demo-kubernetes target/release/quorate

test:
	deploy/need curl=curl nodejs=node openssl=openssl openssh-client=ssh-keygen softhsm2=softhsm2-util
	deploy/with-etcd $(CARGO) test --locked
	tests/outside/run

# Needs micromamba. CLIENTS="etcdctl patroni" takes only those.
test-clients: build
	tests/clients/run target/release/quorate $(CLIENTS)

# Needs root, and a Debian host that can run systemd-nspawn.
test-systemd: deb
	tests/systemd/run target/quorate_*.deb

# Needs root, and micromamba.
test-containers: image
	tests/containers/run target/packages/quorate-image.tar

test-install: deb
	ROCKSDB_STATIC=1 deploy/with-rocksdb tests/install/run target/quorate_*.deb

# The first release is built from this repository's history.
RELEASE := 5f45eb0
test-upgrade: build
	deploy/need jq=jq
	mkdir -p target/$(RELEASE)
	git archive $(RELEASE) | tar -x -C target/$(RELEASE)
	$(CARGO) build --locked --release --manifest-path target/$(RELEASE)/Cargo.toml
	tests/upgrade/run target/$(RELEASE)/target/release/quorate target/release/quorate
	target/release/quorate testnet run deploy/scenarios/upgrade.toml --report target/upgrade \
		--program target/$(RELEASE)/target/release/quorate

lint-rust:
	cargo fmt --all --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --package quorate-python -- -D warnings
	RUSTDOCFLAGS=-Dwarnings $(CARGO) doc --locked --no-deps --package quorate
	cargo check --locked --package quorate --no-default-features
	cargo check --locked --package quorate --no-default-features --features sim

lint: lint-rust
	deploy/need shellcheck=shellcheck
	shellcheck .ci/run deploy/with-etcd benches/with-wheel deploy/demo deploy/with-rocksdb deploy/need tests/mutants/run \
		deploy/demo-kubernetes deploy/etcd-cluster.sh tests/clients/run \
		tests/outside/run tests/outside/lint tests/outside/venv.sh \
		sdk/python/build sdk/typescript/build sdk/typescript/lint sdk/typescript/modules.sh \
		deploy/deb/* deploy/image/build tests/systemd/* tests/containers/* tests/install/run tests/upgrade/run
	$(CC) -fsyntax-only -Wall -Wextra -Werror src/testnet/preload.c
	tests/outside/lint
	deploy/with-wasm sdk/guest/lint
	sdk/typescript/lint
	git apply --check tests/mutants/*.patch

# Needs cargo-deny, and the network for its advisories.
deny:
	cargo deny --locked check

# RUNS=paxos takes only the runs whose names contain that. The `interfaces` run uses the wheel, through benches/with-wheel.
bench: python examples
	deploy/need softhsm2=softhsm2-util
	deploy/with-etcd $(CARGO) bench --locked --bench cluster -- $(RUNS)

model:
	cargo test --locked --package quorate-model -- --include-ignored --nocapture --test-threads 1

mutants:
	deploy/with-rocksdb tests/mutants/run

mutants-rotating:
	deploy/with-rocksdb tests/mutants/run --rotating

# Needs cargo-mutants. .cargo/mutants.toml says what it changes.
cargo-mutants:
	cargo mutants --package quorate-consensus --package quorate-replica --output target

# Needs cargo-fuzz. The crate has no unsafe code, so it runs on stable Rust, with no sanitizer.
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= frames values text
CORPUS := $(CURDIR)/target/corpus
fuzz:
	FUZZ_CORPUS=$(CORPUS) $(CARGO) test --locked --package quorate --test pure decoders::damaged
	cp Cargo.lock tests/fuzz/
	for target in $(FUZZ_TARGETS); do \
		$(CARGO) fuzz run --fuzz-dir tests/fuzz --sanitizer none $$target $(CORPUS)/$$target \
			-- -max_total_time=$(FUZZ_SECONDS) || exit; \
	done
