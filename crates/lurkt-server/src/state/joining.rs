//! Makes the state folder of a new replica.

use std::{path::Path, sync::Arc};

use lurkt::attest::Root;
use lurkt_proto::link::PublicKey;

use super::fleet;
use crate::{Error, Protect, Store};

/// How a new replica [`join`]s a fleet.
#[derive(Clone, Debug)]
pub struct Joining {
    /// The fleet's store. The folder remembers it.
    pub store: Store,
    /// The key by which members know the fleet. An answer from any other Service is refused.
    pub service: PublicKey,
    /// How the new folder is sealed, whatever the other replicas use.
    pub protect: Protect,
    /// The root of trust whose evidence goes with the application. The default is none.
    pub attest: Option<Arc<dyn Root>>,
}

impl Joining {
    /// Joins without evidence, into a folder that only file modes protect.
    pub fn new(store: Store, service: PublicKey) -> Self {
        Self {
            store,
            service,
            protect: Protect::default(),
            attest: None,
        }
    }
}

/// Applies to a fleet, waits to be admitted, and makes `dir` a replica's folder.
///
/// `applied` is told the replica's id, by which an operator approves it, once the fleet can see
/// the application. The result is the same id. This waits without limit; dropping it leaves no
/// state, and the application expires.
pub async fn join(
    dir: impl AsRef<Path>,
    mut joining: Joining,
    applied: impl FnOnce(&str),
) -> Result<String, Error> {
    joining.store = joining.store.checked()?;
    fleet::join(dir.as_ref().to_owned(), joining, applied).await
}
