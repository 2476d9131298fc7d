//! Examples. Each is run as a test, against a real replica where it needs one.
//!
//! # Writing, and a write that times out
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/cluster.rs"));
//! # fn main() { with_a_cluster(async |cluster, key| {
//! use quorate::{Client, Error};
//!
//! let client = Client::new(&cluster, key);
//! match client.add("visits", 1).await {
//!     Ok(sum) => assert_eq!(sum, 1),
//!     // Sending it again could add twice, so ask what became of it.
//!     Err(Error::OutcomeUnknown(id)) => println!("{:?}", client.lookup(id).await?),
//!     Err(other) => return Err(other.into()),
//! }
//! # Ok(()) }) }
//! ```
//!
//! # Retrying safely, and scanning
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/cluster.rs"));
//! # fn main() { with_a_cluster(async |cluster, key| { let client = quorate::Client::new(&cluster, key);
//! use quorate::Operation;
//!
//! let once = || Operation::add("stock", 5).with_idempotency_key("delivery 17");
//! assert_eq!(client.run(once()).await?.result, 5);
//! assert_eq!(client.run(once()).await?.result, 5);
//!
//! let page = client.run(Operation::scan("sto", "", 10)).await?.result;
//! assert_eq!(page.entries, [(b"stock".to_vec(), b"5".to_vec())]);
//! # Ok(()) }) }
//! ```
//!
//! # Proving a result to others
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/cluster.rs"));
//! # fn main() { with_a_cluster(async |cluster, key| { let client = quorate::Client::new(&cluster, key);
//! let proven = client.prove(quorate::Operation::put("deed", "plot 12")).await?;
//! let json = proven.receipt.to_json();
//!
//! // Anyone who has the cluster file, with no key or connection:
//! let receipt = cluster.verify_receipt(&json)?;
//! assert!(receipt.operations().all(|applied| *applied.result == quorate::OpResult::Done));
//! assert!(cluster.verify_receipt(&json.replace("done", "not_run")).is_err());
//! # Ok(()) }) }
//! ```
//!
//! # Following the blocks
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/cluster.rs"));
//! # fn main() { with_a_cluster(async |cluster, key| {
//! let (archive, client) = (quorate::Archive::new(&cluster, &key), quorate::Client::new(&cluster, key));
//! let height = client.append("first entry").await?;
//!
//! let block = archive.follow(height).next().await?;
//! let entry = block.operations().next().expect("it holds the record");
//! assert_eq!(entry.operation, b"first entry");
//! assert_eq!(archive.receipt(entry.request).await?.height(), height);
//! # Ok(()) }) }
//! ```
//!
//! # Keys
//!
//! ```
//! let key = quorate::SecretKey::from_seed([7; 32]); // Take a real one from the system's randomness.
//! let saved = quorate::SecretKey::from_pem(&key.to_pem())?;
//! assert_eq!(saved.public(), key.public().to_string().parse()?);
//! # Ok::<(), quorate::KeyError>(())
//! ```
//!
//! # An application of your own
//!
//! It is tested alone in a [`Sandbox`](crate::Sandbox), and then in a simulated cluster. Neither needs RocksDB.
//!
//! ```
//! use quorate::{Application, Applications, Context, Rejection};
//!
//! /// The first key to send a name keeps it.
//! struct Names;
//!
//! impl Application for Names {
//!     fn execute(&self, name: &[u8], context: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
//!         if context.get(name).is_some() {
//!             return Err(Rejection::new("taken", "somebody has that name"));
//!         }
//!         context.put(name, context.caller().0.to_vec())?;
//!         Ok(Vec::new())
//!     }
//!
//!     fn sample_operation(&self, random: u64) -> Option<Vec<u8>> {
//!         Some(format!("name {}", random % 8).into())
//!     }
//! }
//!
//! let mut sandbox = quorate::Sandbox::new(Names);
//! sandbox.run(b"ada")?;
//! sandbox.caller = quorate::SecretKey::from_seed([2; 32]).public();
//! assert_eq!(sandbox.run(b"ada").unwrap_err().code(), "taken");
//!
//! quorate::simulate(&Applications::built_in().with(100, Names), 0..2)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What the simulator catches
//!
//! ```
//! # use std::sync::atomic::{AtomicU8, Ordering};
//! # use quorate::{Application, Applications, Context, Rejection};
//! /// Wrong: its count is not in the replicated state.
//! struct Tickets(AtomicU8);
//!
//! impl Application for Tickets {
//!     fn execute(&self, _: &[u8], _: &mut Context<'_>) -> Result<Vec<u8>, Rejection> {
//!         Ok(vec![self.0.fetch_add(1, Ordering::Relaxed)])
//!     }
//!
//!     fn sample_operation(&self, _: u64) -> Option<Vec<u8>> {
//!         Some(Vec::new())
//!     }
//! }
//!
//! let applications = Applications::built_in().with(100, Tickets(AtomicU8::new(0)));
//! let failure = quorate::simulate(&applications, 0..2).unwrap_err();
//! assert!(failure.to_string().contains("agreement is violated"));
//! ```
