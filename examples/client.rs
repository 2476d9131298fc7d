//! Writes a key, and checks the receipt as a third party would. It needs only the client half of the crate.
//!
//! ```sh
//! cargo run --example client quorate-dev/cluster.toml quorate-dev/client.pem
//! ```

use quorate::{Client, Cluster, Operation};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, cluster_file, key_file] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("give the cluster file, and a client's key".into());
    };
    let cluster = Cluster::load(cluster_file)?;
    let client = Client::new(&cluster, quorate::load_key(key_file)?);

    let proven = client.prove(Operation::put("colour", "green")).await?;
    proven.result?;
    let receipt = cluster.verify_receipt(&proven.receipt.to_json())?;
    println!("The write is proved to be in block {}.", receipt.height());
    Ok(())
}
