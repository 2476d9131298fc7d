//! Builds the library that testnets preload, and lets the binaries find a prebuilt RocksDB at run time.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    // librocksdb-sys sets no rpath.
    if let (Ok(dir), None) = (std::env::var("ROCKSDB_LIB_DIR"), std::env::var_os("ROCKSDB_STATIC")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
    #[cfg(feature = "server")]
    build_preload();
}

#[cfg(feature = "server")]
fn build_preload() {
    const SOURCE: &str = "src/testnet/preload.c";
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = std::path::Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("preload.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).pic(true).get_compiler().to_command();
    let built = compiler.args(["-shared", SOURCE, "-ldl", "-pthread", "-o"]).arg(library).status();
    assert!(built.is_ok_and(|ending| ending.success()), "cannot compile {SOURCE}");
}
