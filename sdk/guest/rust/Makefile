# Builds module.wasm. It needs Rust's WebAssembly target: `rustup target add wasm32-unknown-unknown`.
# The same sources and compiler give the same file in any folder, so the admins can compare digests.

TARGET := wasm32-unknown-unknown
# A panic's place must not name this machine's copy of the standard library, or of a dependency.
RUST_SOURCE := $(shell rustc --print sysroot)/lib/rustlib/src/rust
RUST_COMMIT := $(shell rustc -vV | sed -n 's/^commit-hash: //p')
REMAP := "--remap-path-prefix=$(RUST_SOURCE)=/rustc/$(RUST_COMMIT)", \
	"--remap-path-prefix=$(or $(CARGO_HOME),$(HOME)/.cargo)=cargo"
# Either would replace the flags in .cargo/config.toml.
unexport RUSTFLAGS CARGO_ENCODED_RUSTFLAGS

# Cargo knows what is out of date.
.PHONY: module.wasm
module.wasm:
	cargo build --release --target-dir target --config 'target.$(TARGET).rustflags = [$(REMAP)]'
	cp target/$(TARGET)/release/module.wasm $@
