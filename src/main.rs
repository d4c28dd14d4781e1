fn main() -> std::process::ExitCode {
    accel_repo::main()
}
