//! A state as the changes that would make it again, a page at a time.

use alloc::{string::String, sync::Arc, vec::Vec};

use lurkt_proto::{
    Buffer, Refusal,
    backup::{Cursor, Section},
    change::{Change, ServiceSettings},
    limits,
    link::{Member, OPERATOR_TENANT},
};

use super::State;
use crate::tenant::Tenant;

/// One part of a tenant.
pub(crate) struct Part {
    pub(crate) section: Section,
    name: String,
    /// An encoded [`Change`].
    pub(crate) change: Buffer,
}

impl State {
    /// Where the tenant after the named one starts, or the first if that is empty.
    pub(crate) fn tenant_after(&self, name: &str) -> Option<Cursor> {
        self.tenants.after(name).next().map(|tenant| Cursor {
            tenant: tenant.name.clone(),
            after: None,
        })
    }

    /// A page of one tenant, and where its next starts. Replicas are no part of it.
    pub(crate) fn parts(&self, from: &Cursor) -> Result<(Vec<Part>, Option<Cursor>), Refusal> {
        let tenant = &*self.tenant(&from.tenant).ok_or(Refusal::UnknownTenant)?;
        let start = |section| match &from.after {
            Some((at, name)) if *at == section => Some(name.as_str()),
            Some((at, _)) if *at > section => None,
            _ => Some(""),
        };
        let members = start(Section::Members).map(|after| tenant.accounts.after(after));
        let members = members.into_iter().flatten().map(|account| {
            let change = Change::Member {
                id: account.id,
                member: Member::clone(&account.member()),
                terms: account.terms(),
            };
            part(Section::Members, &change)
        });
        let keys = start(Section::Keys).map(|after| tenant.keys.after(after));
        let keys =
            (keys.into_iter().flatten()).map(|key| part(Section::Keys, &Change::Key(key.stored())));
        let removed = start(Section::Removed).map(|after| tenant.removed.after(after));
        let removed = removed.into_iter().flatten().map(|name: Arc<String>| {
            let (tenant, name) = (&*tenant.name, name.as_str());
            part(Section::Removed, &Change::NoKey { tenant, name })
        });
        let settings = from.after.is_none().then(|| self.settings_of(tenant));
        let mut parts = (settings.into_iter().flatten())
            .chain(members)
            .chain(keys)
            .chain(removed)
            .peekable();

        let (mut page, mut used) = (Vec::new(), 0);
        while let Some(part) = parts.next_if(|_| used < limits::PAGE) {
            // Each part may also be named as left out, in the clear and in a parcel.
            used += part.change.len() + 4 * limits::NAME;
            page.push(part);
        }
        let next = parts.peek().and(page.last()).map(|last| Cursor {
            tenant: tenant.name.clone(),
            after: Some((last.section, last.name.clone())),
        });
        Ok((page, next))
    }

    /// They are far smaller than a page, so the first has them all.
    fn settings_of(&self, tenant: &Tenant) -> impl Iterator<Item = Part> + use<> {
        let own = Change::Tenant {
            tenant: &tenant.name,
            settings: tenant.settings.read().clone(),
        };
        let service = (tenant.name == OPERATOR_TENANT).then(|| {
            Change::Service(ServiceSettings {
                admission: None,
                ..self.settings()
            })
        });
        let parts = [Some(own), service].map(|it| it.map(|it| part(Section::Settings, &it)));
        parts.into_iter().flatten()
    }
}

fn part(section: Section, change: &Change<'_>) -> Part {
    Part {
        section,
        name: change.subject()[2].into(),
        change: change.encode(),
    }
}
