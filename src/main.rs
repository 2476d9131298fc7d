fn main() -> std::process::ExitCode {
    quorate::main(quorate::Applications::built_in())
}
