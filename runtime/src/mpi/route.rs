//! Works out the messages of a plan's exchanges. Each rank finds the elements that it reads, and tells
//! their holders, so none does work for the whole mesh.

use super::comm::{MOST_BYTES, Native};
use super::wire::Wire;
use crate::transport::message::{Frame, PackedMessage};
use axloom_core::Platform;
use axloom_core::geometry::{Readers, Region, Slicing, Span, Subdomain, disjoint};
use axloom_core::plan::{ExchangeId, Pattern, Plan};

/// What comes from one peer.
pub(super) struct Inbound {
    pub peer: usize,
    pub frame: Frame,
    pub packed: PackedMessage,
    /// Where the message and the frame are in the staging memory. They may be the same.
    pub message: usize,
    pub window: usize,
}

/// What goes to one peer.
pub(super) struct Outbound {
    pub peer: usize,
    pub packed: PackedMessage,
    /// Where it is packed in the staging memory, unless it is sent from where it lies.
    pub message: Option<usize>,
}

/// The messages of one slice, in the order of the peers.
#[derive(Default)]
pub(super) struct Leg {
    pub inbound: Vec<Inbound>,
    pub outbound: Vec<Outbound>,
}

/// All that one rank does in one exchange.
pub(super) struct Route {
    pub slicing: Option<Slicing>,
    /// One for each slice, or just one.
    pub legs: Vec<Leg>,
    /// The group and its collective, if that does all. It receives at the start of the staging
    /// memory, and an all-to-all sends from what follows.
    pub native: Option<(usize, Native)>,
    pub staging_bytes: usize,
    pub bytes_received: u64,
    pub width: usize,
}

/// All ranks call it at once. `depth` slices are staged at a time.
pub(super) fn routes(wire: &mut Wire, plan: &Plan, slice_bytes: u64, depth: usize) -> Vec<Route> {
    let (readers, rank) = (Readers::new(plan), wire.comm.rank);
    let mut most = Vec::from_iter((0..plan.exchanges.len()).map(|id| readers.bytes(id, rank)));
    wire.comm.all_reduce_max(&mut most);

    let mut wishes = vec![Vec::new(); wire.comm.size];
    let slicing = |(id, bytes)| Platform::Ranks.slicing(&readers, id, bytes, Some(slice_bytes));
    let slicings = most.into_iter().enumerate().map(slicing);
    let mut routes: Vec<Route> = slicings
        .enumerate()
        .map(|(id, slicing)| Route::inbound(plan, &readers, (id, rank), slicing, &mut wishes))
        .collect();
    for (peer, words) in trade(wire, &wishes).iter().enumerate() {
        let mut words = &words[..];
        while let [id, slice, count, rest @ ..] = words {
            let shardings = &plan.buffers[plan.exchanges[*id as usize].buffer].layout.shardings;
            let (own, later) = rest.split_at(*count as usize * shardings.len() * 3);
            let mut spans =
                own.as_chunks().0.iter().map(|&[first, step, count]| Span { first, step, count });
            let region =
                |_| Region { device: rank, spans: spans.by_ref().take(shardings.len()).collect() };
            let regions: Vec<Region> = (0..*count).map(region).collect();
            let block = Frame::of_block(
                shardings.iter().map(|sharding| sharding.held(&plan.mesh, rank).len),
            );
            let route = &mut routes[*id as usize];
            let packed = PackedMessage::new(&block, &regions, route.width);
            route.legs[*slice as usize].outbound.push(Outbound { peer, packed, message: None });
            words = later;
        }
    }

    let mut votes: Vec<[u64; 4]> =
        routes.iter().enumerate().map(|(id, route)| route.vote(plan, id)).collect();
    wire.comm.all_reduce_max(votes.as_flattened_mut());
    for ((route, exchange), [unfit, most, least, differ]) in
        routes.iter_mut().zip(&plan.exchanges).zip(votes)
    {
        if unfit == 0 && most == !least {
            let kind = if differ == 0 { Native::AllGather } else { Native::AllToAll };
            route.native = Some((wire.group(&plan.mesh, &exchange.mesh), kind));
        }
        let members = plan.mesh.extent(&exchange.mesh);
        route.lay_out(depth, members, |peer| plan.mesh.rank_along(peer, &exchange.mesh));
    }
    routes
}

/// Sends each rank its words, and gives the words from each.
fn trade(wire: &mut Wire, words: &[Vec<u64>]) -> Vec<Vec<u64>> {
    let lengths: Vec<u64> = words.iter().map(|words| words.len() as u64).collect();
    let lengths = wire.comm.trade(Native::AllToAll, &lengths);
    let mut traded: Vec<Vec<u64>> = lengths.iter().map(|&len| vec![0; len as usize]).collect();
    let ticket = wire.ticket();
    for (peer, (to, from)) in traded.iter_mut().zip(words).enumerate() {
        // SAFETY: both outlive the wait.
        unsafe {
            wire.receive(ticket, peer, to.as_mut_ptr().cast(), to.len() * 8);
            wire.send(ticket, peer, from.as_ptr().cast(), from.len() * 8);
        }
    }
    assert!(wire.wait(ticket, 0).is_ok(), "no call is running, so none has failed");
    traded
}

impl Route {
    /// Adds to each peer's wishes: the exchange, the slice, a count, and so many regions.
    fn inbound(
        plan: &Plan,
        readers: &Readers,
        (id, rank): (ExchangeId, usize),
        slicing: Option<Slicing>,
        wishes: &mut [Vec<u64>],
    ) -> Route {
        let buffer = &plan.buffers[plan.exchanges[id].buffer];
        let (width, mut legs, mut bytes_received) = (buffer.dtype.bytes(), Vec::new(), 0);
        for slice in 0..slicing.map_or(1, |slicing| slicing.count) {
            let subdomain =
                slicing.map_or(Subdomain::All, |slicing| Subdomain::Slice(slicing, slice));
            let mut leg = Leg::default();
            for touched in
                readers.touched(id, rank, &subdomain).chunk_by(|a, b| a.device == b.device)
            {
                let (peer, regions) = (touched[0].device, disjoint(touched));
                wishes[peer].extend([id, slice, regions.len()].map(|word| word as u64));
                let spans = regions.iter().flat_map(|region| &region.spans);
                wishes[peer].extend(spans.flat_map(|span| [span.first, span.step, span.count]));
                let frame = Frame::around(buffer.axes.len(), touched.iter().chain(&regions));
                let packed = PackedMessage::new(&frame, &regions, width);
                bytes_received += packed.bytes as u64;
                leg.inbound.push(Inbound { peer, frame, packed, message: 0, window: 0 });
            }
            legs.push(leg);
        }
        Route { slicing, legs, native: None, staging_bytes: 0, bytes_received, width }
    }

    /// A collective fits if everyone in a group sends every other as many bytes. This gives whether
    /// none does, the most bytes, the complement of the least, and whether the messages differ.
    fn vote(&self, plan: &Plan, id: ExchangeId) -> [u64; 4] {
        let (exchange, Leg { inbound, outbound }) = (&plan.exchanges[id], &self.legs[0]);
        let members = plan.mesh.extent(&exchange.mesh);
        let sizes = || inbound.iter().map(|inbound| inbound.packed.bytes);
        let (most, least) = (sizes().max().unwrap_or(0), sizes().min().unwrap_or(0));
        let fits = self.slicing.is_none()
            && !matches!(exchange.pattern, Pattern::Halo | Pattern::HaloReduce | Pattern::Permute)
            && inbound.len() + 1 == members
            && (1..=MOST_BYTES / members).contains(&most);
        let differ = outbound.iter().any(|other| other.packed != outbound[0].packed);
        [(!fits).into(), most as u64, !(least as u64), differ.into()]
    }

    /// Gives each message and each window its place. Slices `depth` apart share their memory.
    fn lay_out(&mut self, depth: usize, members: usize, position: impl Fn(usize) -> usize) {
        let (kind, width) = (self.native.map(|(_, kind)| kind), self.width);
        let place = |leg: &mut Leg, start: usize| {
            let mut end = start;
            let mut claim = |bytes: usize| {
                end += bytes.next_multiple_of(64);
                end - bytes.next_multiple_of(64)
            };
            let each = leg.inbound.first().map_or(0, |inbound| inbound.packed.bytes);
            let areas = kind.map_or(0, |kind| if kind == Native::AllToAll { 2 } else { 1 });
            claim(areas * members * each);
            for Inbound { peer, frame, packed, message, window } in &mut leg.inbound {
                *message =
                    if kind.is_some() { position(*peer) * each } else { claim(packed.bytes) };
                let bytes = frame.elements() * width;
                let is_whole = bytes == packed.bytes && packed.in_place().is_some();
                *window = if is_whole { *message } else { claim(bytes) };
            }
            if kind == Some(Native::AllGather) {
                leg.outbound.truncate(1);
            }
            for Outbound { peer, packed, message } in &mut leg.outbound {
                *message = match kind {
                    Some(Native::AllToAll) => Some((members + position(*peer)) * each),
                    _ => packed.in_place().is_none().then(|| claim(packed.bytes)),
                };
            }
            end - start
        };
        let slot = self.legs.iter_mut().map(|leg| place(leg, 0)).max().unwrap_or(0);
        for (slice, leg) in self.legs.iter_mut().enumerate() {
            place(leg, slice % depth * slot);
        }
        self.staging_bytes = slot * depth.min(self.legs.len());
    }
}
