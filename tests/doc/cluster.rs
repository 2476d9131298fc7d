// The documentation's examples include this. Each is a process of its own.

/// Runs an example as the admin of a real replica, whose files are where `quorate dev` would put them.
fn with_a_cluster(
    example: impl AsyncFnOnce(quorate::Cluster, quorate::SecretKey) -> Result<(), Box<dyn std::error::Error>>,
) {
    use quorate::config::NodeConfig;
    use quorate::config::layout::{ClusterSpec, Layout};
    use quorate::{daemon, testnet};
    use rustix::process::{Signal, getpid, kill_process};

    let (folder, ports) = (tempfile::tempdir().unwrap(), testnet::PortRange::reserve(1).unwrap());
    std::env::set_current_dir(&folder).unwrap();
    let layout = Layout("quorate-dev".into());
    let cluster = layout.create(ClusterSpec::new(quorate_types::membership::Mode::Pbft, 1, ports.base)).unwrap();
    let (config, key) = (NodeConfig::load(&layout.node_file(0)).unwrap(), quorate::load_key(layout.admin_key()).unwrap());
    let daemon = daemon::Daemon { config, applications: quorate::Applications::built_in(), stop_on_stdin_close: false, after_damage: false };
    let (started, has_started) = std::sync::mpsc::channel();
    let running = std::thread::spawn(move || {
        daemon.run(|seat, stored| {
            started.send(()).unwrap();
            Box::new(quorate_replica::Replica::new(seat, stored))
        })
    });
    has_started.recv().unwrap();
    let outcome = tokio::runtime::Runtime::new().unwrap().block_on(example(cluster, key));
    kill_process(getpid(), Signal::TERM).unwrap();
    running.join().unwrap().unwrap();
    outcome.unwrap();
}
