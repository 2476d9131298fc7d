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
    ("log read", "1"),
    ("log records", "--from 1 --follow"),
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
    ("ledger hold", "alice shop 100 --id card-9 --for 7days --settler shop"),
    ("ledger post", "--ref 5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592 --amount 80"),
    ("ledger offer", "--id trade-1 --for 1h --leg north/cash south/cash 9800 --leg south/bonds north/bonds 100"),
    ("ledger accept", "--ref 5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592"),
    (
        "ledger reverse",
        "--ref 5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d911017c592 --id refund-1 --amount 30",
    ),
    ("ledger balance", "alice --at 2026-12-31"),
    ("ledger accounts", "north/"),
    ("ledger asset", "EUR"),
    ("ledger close", "alice"),
    ("ledger freeze", "alice"),
    ("ledger unfreeze", "alice"),
    ("ledger statement", "alice --since 2026-12-01 --until 2026-12-31 --csv"),
    ("ledger trial-balance", "--at 2026-12-31"),
    ("ledger events", "--from 1 --follow --json"),
    ("ledger import", "salaries.csv --whole-units --dry-run"),
    ("party show", ""),
    ("party add-key", "second.pem"),
    ("party remove-key", "second.card"),
    ("party replace-key", "shop.card new.pem --key shop.pem"),
    ("party set-threshold", "2"),
    ("party consent", "shop.card --key second.pem"),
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
    ("admin replace-key", "shop.card new.card --key admin.pem"),
    ("admin register-asset", "EUR --scale 2 --issuer bank.card --cap 100000000 --key admin.pem"),
    ("admin reserve-prefix", "north/ north.card --key admin.pem"),
    ("admin release-prefix", "north/ --key admin.pem"),
    ("admin freeze", "alice --key admin.pem"),
    ("admin unfreeze", "alice --key admin.pem"),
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
