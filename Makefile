CARGO := deploy/with-rocksdb cargo

.PHONY: build demo test lint bench mutants fuzz

build:
	$(CARGO) build --locked --release

demo: build
	deploy/demo

test:
	$(CARGO) test --locked

lint:
	cargo fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) check --locked
	cargo check --locked --no-default-features
	shellcheck .ci/run deploy/demo deploy/with-rocksdb tests/mutants/run
	git apply --check tests/mutants/*.patch

bench:
	$(CARGO) bench --locked --bench cluster

mutants:
	deploy/with-rocksdb tests/mutants/run
