//! Works out which elements each local device reads and sends in an exchange, and how they travel.

use super::api::Circle;
use super::group::GpuGroup;
use crate::mesh::Gpus;
use crate::transport::message::{Frame, PackedMessage};
use crate::{Error, Result};
use axloom_core::geometry::{Readers, Region, Subdomain, disjoint};
use axloom_core::plan::{Exchange, ExchangeId, Plan};
use std::collections::BTreeSet;

/// Between two GPUs an all-gather is no better than a send each way.
const FEWEST_TO_GATHER: usize = 3;

/// What a device reads of one peer.
pub(super) struct Inbound {
    pub peer: usize,
    pub frame: Frame,
    pub packed: PackedMessage,
}

/// One device's part in one exchange. Both lists are in the order of the peers.
#[derive(Default)]
pub(super) struct Route {
    pub inbound: Vec<Inbound>,
    /// For each peer that can't read the block where it lies.
    pub outbound: Vec<(usize, PackedMessage)>,
}

/// The local devices' parts in one exchange.
pub(super) struct Routes {
    pub of_devices: Vec<Route>,
    /// Set if an all-gather does all.
    pub circle: Option<Circle>,
}

/// For each of the plan's exchanges. Every process must call it at once.
pub(super) fn routes(gpus: &GpuGroup, plan: &Plan) -> Result<Vec<Routes>> {
    let readers = Readers::new(plan);
    let found: Vec<_> =
        (0..plan.exchanges.len()).map(|id| find(gpus, plan, &readers, id)).collect();
    let objects = |(exchange, found): (&Exchange, &Result<Vec<Route>>)| {
        let members = plan.mesh.extent(&exchange.mesh);
        let differ = |routes: &Vec<Route>| routes.iter().any(|it| !it.is_all_gather(members));
        let is_odd = found.as_ref().map_or(true, differ);
        u64::from(members < FEWEST_TO_GATHER || !gpus.is_one_to_one() || is_odd)
    };
    let mut objections: Vec<u64> = plan.exchanges.iter().zip(&found).map(objects).collect();
    gpus.host().ranks().all_reduce_max(&mut objections);
    // All that the processes do together comes before any error of one's own.
    let mut circles = Vec::new();
    for (exchange, objections) in plan.exchanges.iter().zip(objections) {
        let network = gpus.network.as_ref().filter(|_| objections == 0);
        circles.push(network.map(|it| it.circle(&plan.mesh, &exchange.mesh)).transpose()?);
    }
    let routes = found.into_iter().zip(circles);
    routes.map(|(found, circle)| Ok(Routes { of_devices: found?, circle })).collect()
}

fn find(gpus: &GpuGroup, plan: &Plan, readers: &Readers, id: ExchangeId) -> Result<Vec<Route>> {
    let (mesh, axes) = (&plan.mesh, &plan.exchanges[id].mesh);
    let buffer = &plan.buffers[plan.exchanges[id].buffer];
    let mut routes: Vec<Route> = gpus.local.clone().map(|_| Route::default()).collect();
    let nth = |device: usize| gpus.local.contains(&device).then(|| device - gpus.local.start);
    let group = |device| (0..mesh.extent(axes)).map(move |it| mesh.moved(device, axes, it));
    let packed = |frame: &Frame, regions: &[Region]| {
        PackedMessage::new(frame, regions, buffer.dtype.bytes())
    };
    for reader in gpus.local.clone().flat_map(group).collect::<BTreeSet<_>>() {
        let touched = readers.touched(id, reader, &Subdomain::All);
        for touched in touched.chunk_by(|a, b| a.device == b.device) {
            let holder = touched[0].device;
            if mesh.moved(holder, axes, 0) != mesh.moved(reader, axes, 0) {
                // Its holder wouldn't send it, and NCCL would wait for ever.
                let why = format!("the plan is malformed: exchange {id} leaves its mesh axes");
                return Err(Error::internal(why));
            }
            if let Some(nth) = nth(reader) {
                let regions = disjoint(touched);
                let frame = Frame::around(buffer.axes.len(), touched.iter().chain(&regions));
                let packed = packed(&frame, &regions);
                routes[nth].inbound.push(Inbound { peer: holder, frame, packed });
            }
            if let Some(nth) = nth(holder).filter(|_| !gpus.share_memory(reader, holder)) {
                let held =
                    buffer.layout.shardings.iter().map(|sharding| sharding.held(mesh, holder).len);
                let packed = packed(&Frame::of_block(held), &disjoint(touched));
                routes[nth].outbound.push((reader, packed));
            }
        }
    }
    Ok(routes)
}

impl Route {
    /// Whether it sends the same elements to all the others of its group, and gets as many from each.
    fn is_all_gather(&self, members: usize) -> bool {
        let Some((_, sent)) = self.outbound.first() else { return false };
        [self.inbound.len(), self.outbound.len()] == [members - 1; 2]
            && self.outbound.iter().all(|(_, packed)| packed == sent)
            && self.inbound.iter().all(|inbound| inbound.packed.bytes == sent.bytes)
    }
}
