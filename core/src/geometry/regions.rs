//! The elements that an exchange brings to a device, each once.

use super::{Footprint, Subdomain, step_sides};
use crate::plan::{Access, ExchangeId, Plan, Step};
use smallvec::{SmallVec, smallvec};

/// Strided reads of one block are told apart element by element up to this common period. Past it, the
/// elements between those that are read come along.
const LONGEST_PERIOD: u64 = 1 << 12;

/// The indices `first + step · i`, for `i` below `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub first: u64,
    pub step: u64,
    pub count: u64,
}

impl Span {
    pub fn last(self) -> u64 {
        self.first + self.step * (self.count - 1)
    }
}

type Spans = SmallVec<[Span; 4]>;

/// Elements of one device's block, by their indices in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    pub device: usize,
    /// One for each of the buffer's axes.
    pub spans: Spans,
}

impl Region {
    pub fn elements(&self) -> u64 {
        self.spans.iter().map(|span| span.count).product()
    }
}

/// The steps that read through each exchange of a plan.
pub struct Readers<'a> {
    plan: &'a Plan,
    by_exchange: Vec<Vec<(&'a Step, &'a Access)>>,
}

impl<'a> Readers<'a> {
    pub fn new(plan: &'a Plan) -> Readers<'a> {
        let mut readers = Readers { plan, by_exchange: vec![Vec::new(); plan.exchanges.len()] };
        readers.collect(&plan.steps);
        readers
    }

    pub fn plan(&self) -> &'a Plan {
        self.plan
    }

    fn collect(&mut self, steps: &'a [Step]) {
        for step in steps {
            for access in step.accesses() {
                if let Some(exchange) = access.exchange {
                    self.by_exchange[exchange].push((step, access));
                }
            }
            step.bodies().for_each(|body| self.collect(body));
        }
    }

    /// What `device` receives from others: disjoint regions, in the order of their devices.
    pub fn regions(&self, exchange: ExchangeId, device: usize) -> Vec<Region> {
        disjoint(&self.touched(exchange, device, &Subdomain::All))
    }

    /// What a subdomain of each reader touches on other devices, in their order. They may overlap.
    pub fn touched(
        &self,
        exchange: ExchangeId,
        device: usize,
        subdomain: &Subdomain,
    ) -> Vec<Region> {
        let mut regions = Vec::new();
        for &(step, access) in &self.by_exchange[exchange] {
            let Some(sides) = step_sides(self.plan, step, device) else { continue };
            let sides = subdomain.of(sides);
            let extents: SmallVec<[u64; 4]> = sides.iter().map(|side| side.len).collect();
            if extents.contains(&0) {
                continue;
            }
            Footprint::new(self.plan, access, &sides, device).add_remote(&extents, &mut regions);
        }
        regions.sort_unstable();
        regions.dedup();
        regions
    }

    /// The steps that read through an exchange, once for each access.
    pub fn of(&self, exchange: ExchangeId) -> &[(&'a Step, &'a Access)] {
        &self.by_exchange[exchange]
    }

    /// The bytes that `device` receives in one run of an exchange.
    pub fn bytes(&self, exchange: ExchangeId, device: usize) -> u64 {
        self.bytes_within(exchange, device, &Subdomain::All)
    }

    /// Those of them that a subdomain of each reader touches.
    pub fn bytes_within(&self, exchange: ExchangeId, device: usize, subdomain: &Subdomain) -> u64 {
        let dtype = self.plan.buffers[self.plan.exchanges[exchange].buffer].dtype;
        let regions = disjoint(&self.touched(exchange, device, subdomain));
        let elements = regions.iter().map(Region::elements).fold(0, u64::saturating_add);
        elements.saturating_mul(dtype.bytes() as u64)
    }
}

impl Footprint<'_> {
    /// Adds the regions that it touches on other devices. They may overlap.
    fn add_remote(&self, extents: &[u64], regions: &mut Vec<Region>) {
        let mut choices = SmallVec::<[SmallVec<[_; 2]>; 4]>::new();
        for track in &self.tracks {
            let mut extents = SmallVec::<[u64; 4]>::from_slice(extents);
            let mut options = SmallVec::<[_; 2]>::new();
            for run in &track.runs {
                if let Some(dim) = track.dimension() {
                    extents[dim] = run.len;
                }
                let holders = run.holders.iter();
                options.extend(
                    holders.map(|holder| (holder.rank, track.span(holder.first, &extents))),
                );
            }
            options.retain(|(_, span)| span.count > 0);
            options.sort_unstable();
            options.dedup();
            choices.push(options);
        }
        self.each_choice(&choices, |device, spans| {
            if device != self.device {
                regions.push(Region { device, spans: spans.into() });
            }
        });
    }
}

/// Disjoint regions with the same elements as some that are in the order of their devices.
pub fn disjoint(regions: &[Region]) -> Vec<Region> {
    let mut disjoint = Vec::with_capacity(regions.len());
    for group in regions.chunk_by(|a, b| a.device == b.device) {
        let boxes: SmallVec<[&[Span]; 8]> = group.iter().map(|one| &one.spans[..]).collect();
        let device = group[0].device;
        disjoint.extend(union(&boxes).into_iter().map(|spans| Region { device, spans }));
    }
    disjoint
}

/// Disjoint boxes that have the same elements as `boxes`, found by a sweep along each axis in turn.
fn union(boxes: &[&[Span]]) -> SmallVec<[Spans; 1]> {
    if boxes.len() == 1 || boxes[0].is_empty() {
        return smallvec![boxes[0].into()];
    }
    let period = boxes.iter().try_fold(1, |period, spans| common_period(period, spans[0].step));
    let step = period.unwrap_or(1);
    // Where each strand of elements `step` apart opens and closes: (residue, quotient, box, opens).
    let mut events = Vec::new();
    for (index, spans) in boxes.iter().enumerate() {
        let span = spans[0];
        for strand in 0..(step / span.step).clamp(1, span.count) {
            let first = span.first + strand * span.step;
            let end = first / step + (span.last() - first) / step + 1;
            events.extend([
                (first % step, first / step, index, true),
                (first % step, end, index, false),
            ]);
        }
    }
    events.sort_unstable();
    let mut layers: Vec<(Span, SmallVec<[Spans; 1]>)> = Vec::new();
    let mut open = Vec::new();
    for pair in events.windows(2) {
        let ((residue, from, index, opens), (_, to, ..)) = (pair[0], pair[1]);
        if opens {
            open.push(index)
        } else {
            open.retain(|&other| other != index)
        }
        if open.is_empty() || from == to {
            continue;
        }
        let rest = union(&open.iter().map(|&index| &boxes[index][1..]).collect::<Vec<_>>());
        let span = Span { first: from * step + residue, step, count: to - from };
        match layers.last_mut() {
            Some((last, same)) if last.last() + step == span.first && *same == rest => {
                last.count += span.count;
            }
            _ => layers.push((span, rest)),
        }
    }
    let joined = layers.iter().flat_map(|(span, rest)| {
        rest.iter().map(move |rest| std::iter::once(span).chain(rest).copied().collect())
    });
    joined.collect()
}

/// The least common multiple, unless it is too long.
fn common_period(a: u64, b: u64) -> Option<u64> {
    (1..=LONGEST_PERIOD / a).map(|times| times * a).find(|multiple| multiple.is_multiple_of(b))
}
