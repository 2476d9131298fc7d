/// Execution and RocksDB make many small allocations, which cost about a tenth more with glibc's.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    quorate::main(quorate::Applications::built_in())
}
