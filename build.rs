//! Lets the binaries find a prebuilt RocksDB at run time; librocksdb-sys sets no rpath.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    if let (Ok(dir), None) = (std::env::var("ROCKSDB_LIB_DIR"), std::env::var_os("ROCKSDB_STATIC")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
}
