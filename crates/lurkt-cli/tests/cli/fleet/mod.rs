//! Replicas as processes, on a real etcd.

mod failures;
mod joining;
mod load;
mod proxy;
mod rig;
