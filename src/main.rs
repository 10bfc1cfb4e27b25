// The drivers allocate for each value, and the system's allocator took a fifth of a drain's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Under RUST_BACKTRACE the Oracle driver would walk the stack for each error, and before 23ai it
    // makes one for every packet of a reply. Panics keep their backtraces.
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("RUST_LIB_BACKTRACE", "0") };
    // Left to start by itself, OpenSSL frees its state at exit, while Kafka clients on other
    // threads may still be using it. That ended a successful run with SIGSEGV.
    openssl::init();
    highwater::cli::main()
}
