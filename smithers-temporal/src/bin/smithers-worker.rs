//! Runs the agent and command steps that workflows send to a Temporal queue.

fn main() -> std::process::ExitCode {
    smithers_temporal::Worker::new().main()
}
