//! The examples at the end of each command's help and man page.

use clap::Command;

/// A command, and the arguments of one example. Those of `admin propose` are derived from the changes'.
const EXAMPLES: &[(&str, &str)] = &[
    ("init", "demo --replicas 4"),
    ("run", "demo/node-0/node.toml"),
    ("dev", "demo"),
    ("status", "--cluster demo/cluster.toml --key demo/client.pem"),
    ("kv put", "greeting hello"),
    ("kv put", "hosts --file /etc/hosts --receipt receipt.json"),
    ("kv get", "greeting"),
    ("kv del", "greeting"),
    ("kv add", "visits 1"),
    ("kv cas", "lock alice --absent"),
    ("kv cas", "lock bob --expect alice"),
    ("kv scan", "users/ --limit 20"),
    ("log append", "door-opened"),
    ("log follow", "--from 1 --json"),
    ("ledger open", "alice --asset EUR"),
    ("ledger open", "bank --asset EUR --overdraft --key admin.pem"),
    ("ledger balance", "alice"),
    ("ledger payee", "shop"),
    ("ledger transfer", "bank alice 1000 --id issue-1 --key admin.pem"),
    ("ledger transfer", "alice bank 250 --id invoice-17"),
    ("ledger hold", "alice bank 100 --id booking-4 --for 15m"),
    ("ledger post", "booking-4"),
    ("ledger void", "booking-4"),
    ("ledger show", "invoice-17"),
    ("ledger history", "alice --limit 10"),
    ("call", "100 --file operation.bin"),
    ("request", "000001a2b7a1d49e8c8ab32d6e7ef332c10980320a1da4e979b2c7188039ab7c324d6fcdc2453da8"),
    ("verify", "receipt.json --cluster cluster.toml"),
    ("verify", "receipt.json --renew"),
    ("export", "chain.export"),
    ("audit", "chain.export --cluster cluster.toml"),
    ("gateway", "--listen 127.0.0.1:7000"),
    ("admin show", "change.toml"),
    ("admin approve", "change.toml --key admin.pem"),
    ("admin submit", "change.toml --key admin.pem"),
    ("admin add-learner", "north.card --key admin.pem"),
    ("admin replace", "2 north.card --key admin.pem"),
    ("admin promote", "4 --key admin.pem"),
    ("admin remove", "4 --key admin.pem"),
    ("admin rotate-key", "3 new.card --key admin.pem"),
    ("admin set-address", "3 --peers 127.0.0.1:7200 --key admin.pem"),
    ("admin set-admins", "ann.card ben.card cat.card --threshold 2 --key admin.pem"),
    ("admin set-mode", "paxos --key admin.pem"),
    ("admin set-rules", "--clock-bound 1m --checkpoint-interval 32 --key admin.pem"),
    ("admin set-name", "2 \"North Bank\" --key admin.pem"),
    ("admin hand-over", "--key north.pem"),
    ("admin retire", "--key admin.pem"),
    ("admin upgrade", "--key admin.pem"),
    ("admin grant", "shop.card --write ledger --read kv --key admin.pem"),
    ("admin revoke", "shop.card --write ledger --key admin.pem"),
    ("admin set-allowance", "shop.card --mib-per-hour 1024 --key admin.pem"),
    ("admin allowance", "--key shop.pem"),
    ("admin open-overdraft", "mint --asset EUR --owner shop.card --key admin.pem"),
    ("admin call", "100 --file operation.bin --key admin.pem"),
    ("admin pin", "--cluster cluster.toml"),
    ("admin keys", "--key admin.pem"),
    ("keygen", "shop.pem"),
    ("keygen", "north.pem --name \"North Bank\" --peers north.example.org:7100"),
    ("card", "south.pem --peers south.example.org:7100"),
    ("pubkey", "shop.pem"),
    ("genesis", "cluster.toml --replica north.card south.card east.card west.card --admin ann.card"),
    ("fingerprint", "--cluster cluster.toml"),
    ("node init", "north --cluster cluster.toml --key north.pem"),
    ("doctor", "north/node.toml"),
    ("vouch", "demo/node-0/node.toml"),
    ("backup save", "tuesday.backup --extends monday.backup --key admin.pem"),
    ("backup save", "last.backup --node demo/node-0/node.toml"),
    ("rejoin", "north/node.toml"),
    ("backup save", "monday.backup --key admin.pem"),
    ("backup verify", "monday.backup"),
    ("backup verify", "--replica 2 --key admin.pem"),
    ("backup restore", "monday.backup north/node.toml"),
    ("bench", "--workload put --clients 4 --duration 5s"),
    ("evidence", "--export evidence.json"),
    ("sim", "--seeds 0..20"),
    ("sim", "--seeds 0..10 --replicas 4 --faulty 2 --adversary collude --trace fork.html"),
    ("testnet run", "deploy/scenarios/crashes.toml --report report"),
    ("testnet up", "--replicas 4"),
    ("testnet attack", "leader equivocate"),
    ("testnet attack", "clients flood"),
    ("testnet partition", "0,1"),
    ("testnet heal", ""),
    ("testnet down", ""),
    ("completions", "bash > quorate.bash"),
];

/// `path` is the words that lead to `command`, without the program's name.
pub fn add(command: Command, path: &str) -> Command {
    let command = command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        add(inner, path.trim_start())
    });
    let lines = lines(path);
    if lines.is_empty() {
        return command;
    }
    let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    command.after_help(format!("{before}Examples:\n  {}", lines.join("\n  ")))
}

fn lines(path: &str) -> Vec<String> {
    let proposed = path.strip_prefix("admin propose ");
    let listed = proposed.map_or(path.into(), |change| format!("admin {change}"));
    let line = |arguments: &str| match proposed {
        Some(change) => format!("quorate admin propose change.toml {change} {arguments}"),
        None => format!("quorate {path} {arguments}").trim_end().into(),
    };
    EXAMPLES.iter().filter(|(its, _)| *its == listed).map(|(_, arguments)| line(arguments)).collect()
}
