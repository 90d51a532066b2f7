//! Opens a backup's pages, and checks that they are all there, in order, and of one moment.
//!
//! Anyone can put a new checksum on a file. What cannot be forged is inside the parcels: each says
//! where it starts and where its owner's next one does.
//!
//! A tenant can write anything in a parcel for its own key, even another owner's name. But each
//! key that is given opens a parcel, and all of that owner's must then be for the same key.

use std::{collections::BTreeMap, path::Path};

use lurkt_evidence::sha256;
use lurkt_proto::{
    Buffer,
    backup::{Contents, Cursor, Omission},
    change::Change,
    frame,
    link::{Member, OPERATOR_TENANT, PublicKey},
    operate::Tag,
};

use super::{
    Error, RecoveryKey,
    file::{self, Parcels},
};

/// All that some recovery keys open of a backup that is whole. It is wiped on drop.
pub struct Backup {
    /// The Service that made it.
    pub service: PublicKey,
    /// When, in milliseconds since the Unix epoch.
    pub time: u64,
    /// The tenants of which anything opened, by name.
    pub tenants: BTreeMap<String, Tenant>,
    identity: Option<Buffer>,
    state: Tag,
}

/// What opened of one tenant.
pub struct Tenant {
    /// How much that is.
    pub reach: Reach,
    /// The keys that the Service left out.
    pub omitted: Vec<Omission>,
    /// Each decodes, in the present encoding.
    changes: Vec<Buffer>,
}

/// How much of a tenant has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Its settings, members and keys.
    Whole,
    /// Its members. The file has the rest, for the tenant's own recovery key.
    Locked,
    /// Its members. It had no recovery key, so the file has no more.
    Members,
}

impl Backup {
    /// Reads a file, and [opens](Self::open) it.
    pub fn load(path: &Path, keys: &[RecoveryKey]) -> Result<Self, Error> {
        Self::open(&file::read(path)?, keys)
    }

    /// Opens a file's content with `keys`, each of which must open a part.
    pub fn open(file: &[u8], keys: &[RecoveryKey]) -> Result<Self, Error> {
        let mut reader = Reader {
            keys,
            used: vec![false; keys.len()],
            maker: None,
            owners: BTreeMap::new(),
            expected: BTreeMap::new(),
            backup: None,
        };
        let (mut pages, mut opened) = (0_u64, 0);
        for page in file::pages(file)? {
            opened += u64::from(reader.page(&page?)?);
            pages += 1;
        }
        check(pages > 0, "it has no page")?;
        check(opened == 0 || opened == pages, "a page does not decrypt")?;
        let ended = reader.expected.values().all(Option::is_none);
        check(ended, "its last pages are missing")?;
        let unused = reader.used.iter().position(|used| !used);
        (reader.backup.filter(|_| unused.is_none())).ok_or(Error::WrongKey(unused.unwrap_or(0)))
    }

    /// The Service's private key as PKCS#8, if an operator's recovery key has opened it.
    pub fn identity(&self) -> Option<&[u8]> {
        self.identity.as_deref()
    }

    /// Every tenant's parts.
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.tenants.values().flat_map(Tenant::changes)
    }

    /// Every tenant's members, revoked or not.
    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.changes().filter_map(|change| match change {
            Change::Member { member, .. } => Some(member),
            _ => None,
        })
    }
}

impl Tenant {
    /// Its parts.
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let changes = self.changes.iter();
        changes.map(|change| frame::decode(change).expect("it decoded when it was opened"))
    }
}

struct Reader<'a> {
    keys: &'a [RecoveryKey],
    used: Vec<bool>,
    /// The owner of each page's first parcel.
    maker: Option<String>,
    /// The place in `keys` of each owner's.
    owners: BTreeMap<String, usize>,
    /// Where the next page of each owner starts, if it has another.
    expected: BTreeMap<String, Option<Cursor>>,
    backup: Option<Backup>,
}

impl Reader<'_> {
    /// Says whether the parcel for the backup's maker opened.
    fn page(&mut self, page: &Parcels<'_>) -> Result<bool, Error> {
        let (own, inner) = (
            self.open(page.own),
            page.tenants.and_then(|it| self.open(it)),
        );
        let (own, inner) = (self.follow(&own)?, self.follow(&inner)?);
        // Anywhere else, an operator's parcel would vouch for no tenant's.
        let misplaced = inner.as_ref().is_some_and(|it| it.owner == OPERATOR_TENANT);
        check(!misplaced, FOREIGN)?;
        if let Some(own) = &own {
            let maker = self.maker.get_or_insert_with(|| own.owner.into());
            check(maker == own.owner, MIXED)?;
            let enclosed = own.enclosed == page.tenants.map(sha256);
            check(enclosed, "a tenant's part is not the one that was made")?;
        }
        let opened = own.is_some();
        let Some(contents) = inner.or(own) else {
            return Ok(false);
        };
        let reach = match (contents.owner == contents.from.tenant, page.tenants) {
            (true, _) => Reach::Whole,
            (false, Some(_)) => Reach::Locked,
            (false, None) => Reach::Members,
        };
        self.keep(contents, reach).map(|()| opened)
    }

    /// Gives the place of the key too.
    fn open(&mut self, parcel: &[u8]) -> Option<(usize, Buffer)> {
        let mut keys = self.keys.iter().enumerate();
        let opened = keys.find_map(|(place, key)| Some((place, key.open(parcel)?)));
        opened.inspect(|(place, _)| self.used[*place] = true)
    }

    /// Takes a parcel that has opened as the next of its owner's.
    fn follow<'b>(
        &mut self,
        opened: &'b Option<(usize, Buffer)>,
    ) -> Result<Option<Contents<'b>>, Error> {
        let Some((key, opened)) = opened else {
            return Ok(None);
        };
        if let Some(&version) = opened.first().filter(|it| **it > Change::VERSION) {
            return Err(Error::Newer(version.into()));
        }
        let contents: Contents<'_> = frame::decode(opened).map_err(|_| UNREADABLE)?;
        let owners_key = self.owners.entry(contents.owner.into()).or_insert(*key);
        check(owners_key == key, FOREIGN)?;
        let in_order = match (self.expected).insert(contents.owner.into(), contents.next.clone()) {
            None => contents.first,
            Some(expected) => !contents.first && expected.as_ref() == Some(&contents.from),
        };
        check(in_order, "a page is missing, repeated or out of order")?;

        let backup = self.backup.get_or_insert_with(|| Backup {
            service: contents.service,
            time: contents.time,
            tenants: BTreeMap::new(),
            identity: None,
            state: contents.state,
        });
        let same = (backup.service, backup.state) == (contents.service, contents.state);
        check(same, MIXED)?;
        // A tenant can write any page for its own key, so such a page speaks for it alone.
        if contents.owner != OPERATOR_TENANT {
            let alone = contents.owner == contents.from.tenant && contents.identity.is_none();
            check(alone, FOREIGN)?;
        } else if contents.first {
            backup.identity = contents.identity.map(Buffer::from);
        }
        Ok(Some(contents))
    }

    fn keep(&mut self, contents: Contents<'_>, reach: Reach) -> Result<(), Error> {
        let (backup, name) = (
            self.backup.as_mut().ok_or(UNREADABLE)?,
            contents.from.tenant,
        );
        let tenant = backup.tenants.entry(name.clone()).or_insert(Tenant {
            reach,
            omitted: Vec::new(),
            changes: Vec::new(),
        });
        // Nobody adds to what a tenant's own key has opened.
        check(tenant.reach == reach, FOREIGN)?;
        tenant.omitted.extend(contents.omitted);
        for change in contents.changes {
            let change = Change::upgrade(contents.version, change).ok_or(UNREADABLE)?;
            let decoded: Change<'_> = frame::decode(&change).map_err(|_| UNREADABLE)?;
            check(decoded.subject()[0] == name, FOREIGN)?;
            tenant.changes.push(change);
        }
        Ok(())
    }
}

fn check(holds: bool, fault: &'static str) -> Result<(), Error> {
    holds.then_some(()).ok_or(Error::Damaged(fault))
}

const UNREADABLE: Error = Error::Damaged("a page does not decode");
const MIXED: &str = "its pages are from different backups";
const FOREIGN: &str = "a tenant's page holds what is not that tenant's";
