//! Works out which elements each local device reads and sends in an exchange, and how they travel.

use super::api::Circle;
use super::group::GpuGroup;
use crate::mesh::Gpus;
use crate::transport::message::{Frame, PackedMessage};
use crate::{Error, Result};
use axloom_core::Platform;
use axloom_core::geometry::{Readers, Region, Slicing, Subdomain, disjoint};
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

/// One device's part in one slice of an exchange. Both lists are in the order of the peers.
#[derive(Default)]
pub(super) struct Route {
    pub inbound: Vec<Inbound>,
    /// For each peer that can't read the block where it lies.
    pub outbound: Vec<(usize, PackedMessage)>,
}

/// The local devices' parts in one exchange.
pub(super) struct Routes {
    pub slicing: Option<Slicing>,
    /// Each device has a route for each slice, or just one.
    pub of_devices: Vec<Vec<Route>>,
    /// Set if all-gathers do all.
    pub circle: Option<Circle>,
}

/// For each of the plan's exchanges. Every process must call it at once.
pub(super) fn routes(gpus: &GpuGroup, plan: &Plan) -> Result<Vec<Routes>> {
    let (readers, ranks) = (Readers::new(plan), gpus.host().ranks());
    let bytes = |id| gpus.local.clone().map(|device| readers.bytes(id, device)).max().unwrap_or(0);
    let mut most = Vec::from_iter((0..plan.exchanges.len()).map(bytes));
    ranks.all_reduce_max(&mut most);
    let find = |(id, bytes)| {
        let slicing = Platform::Gpus.slicing(&readers, id, bytes, gpus.settings.slice_bytes);
        let slicing = slicing.filter(|_| gpus.network.is_some());
        let mut of_devices = Vec::from_iter(gpus.local.clone().map(|_| Vec::new()));
        for slice in 0..slicing.map_or(1, |slicing| slicing.count) {
            let subdomain = slicing.map_or(Subdomain::All, |it| Subdomain::Slice(it, slice));
            let routes = find(gpus, &readers, id, &subdomain)?;
            of_devices.iter_mut().zip(routes).for_each(|(all, route)| all.push(route));
        }
        Ok(Routes { slicing, of_devices, circle: None })
    };
    let mut found: Vec<Result<Routes>> = most.into_iter().enumerate().map(find).collect();
    let objects = |(exchange, found): (&Exchange, &Result<Routes>)| {
        let members = plan.mesh.extent(&exchange.mesh);
        let differ =
            |it: &Routes| it.of_devices.iter().flatten().any(|it| !it.is_all_gather(members));
        let is_odd = found.as_ref().map_or(true, differ);
        u64::from(members < FEWEST_TO_GATHER || !gpus.is_one_to_one() || is_odd)
    };
    let mut objections: Vec<u64> = plan.exchanges.iter().zip(&found).map(objects).collect();
    ranks.all_reduce_max(&mut objections);
    // All that the processes do together comes before any error of one's own.
    for ((exchange, objections), found) in plan.exchanges.iter().zip(objections).zip(&mut found) {
        if let (Some(network), 0, Ok(routes)) = (&gpus.network, objections, found) {
            routes.circle = Some(network.circle(&plan.mesh, &exchange.mesh)?);
        }
    }
    found.into_iter().collect()
}

fn find(
    gpus: &GpuGroup,
    readers: &Readers,
    id: ExchangeId,
    subdomain: &Subdomain,
) -> Result<Vec<Route>> {
    let plan = readers.plan();
    let (mesh, axes) = (&plan.mesh, &plan.exchanges[id].mesh);
    let buffer = &plan.buffers[plan.exchanges[id].buffer];
    let mut routes: Vec<Route> = gpus.local.clone().map(|_| Route::default()).collect();
    let nth = |device: usize| gpus.local.contains(&device).then(|| device - gpus.local.start);
    let group = |device| (0..mesh.extent(axes)).map(move |it| mesh.moved(device, axes, it));
    let packed = |frame: &Frame, regions: &[Region]| {
        PackedMessage::new(frame, regions, buffer.dtype.bytes())
    };
    for reader in gpus.local.clone().flat_map(group).collect::<BTreeSet<_>>() {
        let touched = readers.touched(id, reader, subdomain);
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
