//! Requests about replicas and the time.

use lurkt_proto::{
    Refusal, Reply,
    admin::{Admin, Overview},
    change::{Change, ServiceSettings, TenantSettings},
    fleet::{Replica, Standing},
    link::OPERATOR_TENANT,
};

use super::Plan;
use crate::{Context, Service, require, time};

impl Service {
    pub(super) fn plan_for_settings(
        &self,
        context: Context<'_>,
        request: Admin<'_>,
    ) -> Result<Plan, Refusal> {
        let (state, tenant) = (self.state()?, context.tenant);
        let (own, service) = (tenant.settings.read().clone(), state.settings());
        let operator = tenant.name == OPERATOR_TENANT;
        let applicant = |id| state.fleet()?.applicants.lock().get(id);
        let change = match request {
            Admin::Overview => {
                return Ok(Plan::only(Reply::Overview(
                    Overview {
                        recovery: own.recovery.map(|key| key.fingerprint()),
                        replicas: operator || own.replicas,
                        service,
                        time: context.time(),
                    }
                    .into(),
                )));
            }
            Admin::Fleet => {
                let fleet = (state.fleet.as_ref()).map(|fleet| fleet.describe(state, operator));
                return Ok(Plan::only(Reply::Fleet(fleet)));
            }
            Admin::AllowReplicas => Change::Tenant {
                tenant: &tenant.name,
                settings: TenantSettings {
                    replicas: true,
                    ..own
                },
            },
            _ if !operator => return Err(Refusal::Forbidden),
            Admin::Applicant { id } => {
                return Ok(Plan::only(Reply::Application(applicant(id)?.into())));
            }
            Admin::Admit { id } => return state.fleet()?.admit(&applicant(id)?),
            Admin::SetStanding { id, standing } => {
                let replica = state.fleet()?.replica(id).ok_or(Refusal::UnknownReplica)?;
                let removed = replica.standing == Standing::Removed;
                require(!removed, Refusal::UnknownReplica)?;
                Change::Replica(Replica {
                    standing,
                    ..replica
                })
            }
            Admin::SetAdmission(admission) => {
                state.fleet()?;
                Change::Service(ServiceSettings {
                    admission,
                    ..service
                })
            }
            Admin::SetTime(time) => {
                time.iter().try_for_each(time::check)?;
                Change::Service(ServiceSettings { time, ..service })
            }
            _ => return Err(Refusal::Forbidden),
        };
        Ok(Plan::after(&change, Reply::Done))
    }
}
