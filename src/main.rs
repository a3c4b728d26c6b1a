fn main() -> std::process::ExitCode {
    tera_pilot::cli::main()
}
