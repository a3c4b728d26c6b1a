fn main() -> std::process::ExitCode {
    #[cfg(unix)]
    if std::env::args_os().nth(1).is_some_and(|word| word == tera_pilot::sandbox::helper::FLAG) {
        return tera_pilot::sandbox::helper::main();
    }
    tera_pilot::cli::main()
}
