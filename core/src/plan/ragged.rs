//! The ragged all-to-all: an exchange whose sizes and addresses come from data.

use super::{Coord, ExchangeId, LibraryCall, Mode, Plan, Routine, Step};
use crate::DType;
use serde::{Deserialize, Serialize};

/// Copies segments of rows between the devices that differ along its exchange's mesh axes.
///
/// Its call reads a source and four `i64` lists, and then writes or updates a target. A device's block of
/// the source or the target is a list of rows. The lists say where each segment starts in the source, how many rows are sent,
/// where each starts in the target, and how many rows are received. With `n` peers, entry `k` of each is for peer `k % n`,
/// and matches the entry for this device in that peer's same group of `n`. A target that is written has zeros wherever nothing arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ragged {
    /// Nothing fetches it, or reads through it.
    pub exchange: ExchangeId,
    /// The axis of the source and of the target along which their rows lie. Any axis before it has one element on a device.
    pub axis: usize,
    /// The rows that a device receives from others in one run, if the data spread evenly.
    pub expected_rows: u64,
    /// If its loop runs until all is delivered, how often that is for such data.
    pub expected_rounds: Option<u64>,
}

impl Ragged {
    pub fn row_bytes(&self, plan: &Plan, device: usize) -> u64 {
        let source = &plan.buffers[plan.exchanges[self.exchange].buffer];
        let inner = source.layout.shardings[self.axis + 1..].iter();
        inner.map(|it| it.held(&plan.mesh, device).len).product::<u64>()
            * source.dtype.bytes() as u64
    }

    pub fn expected_bytes(&self, plan: &Plan, device: usize) -> u64 {
        self.expected_rows.saturating_mul(self.row_bytes(plan, device))
    }

    /// The runtime checks each segment against its block, so this need only show that the peers' rows are alike.
    pub(super) fn verify(&self, plan: &Plan, call: &LibraryCall) -> Result<(), String> {
        let id = self.exchange;
        let exchange = plan.exchanges.get(id).ok_or(format!("there is no e{id}"))?;
        let [source, lists @ .., target] = &call.accesses[..] else {
            return Err("a ragged exchange lacks a source or a target".to_owned());
        };
        let is_read = |it: &super::Access| it.mode == Mode::Read && it.buffer != target.buffer;
        require!(
            lists.len() == 4
                && is_read(source)
                && lists.iter().all(is_read)
                && matches!(target.mode, Mode::Write | Mode::Update)
                && call.accesses.iter().flat_map(|it| &it.coords).all(|it| *it == Coord::Indexed),
            "a ragged exchange has the wrong operands"
        );
        require!(exchange.buffer == source.buffer, "e{id} doesn't bring b{}", source.buffer);
        let (from, to) = (&plan.buffers[source.buffer], &plan.buffers[target.buffer]);
        let [own, theirs] = [from, to].map(|it| it.layout.shardings.get(self.axis + 1..));
        let crosses =
            |it: &crate::AxisSharding| it.mesh.iter().any(|it| exchange.mesh.contains(it));
        require!(
            from.dtype == to.dtype
                && own == theirs
                && own.is_some_and(|it| !it.iter().any(crosses)),
            "the rows of b{} and b{} differ",
            source.buffer,
            target.buffer
        );
        let peers = plan.mesh.extent(&exchange.mesh) as u64;
        let entries = |it: &super::Access| plan.buffers[it.buffer].layout.elements(&plan.mesh, 0);
        let fits = |it: &super::Access| {
            plan.buffers[it.buffer].dtype == DType::I64
                && entries(it) == entries(&lists[0])
                && entries(it).is_multiple_of(peers)
        };
        require!(lists.iter().all(fits), "the segments of e{id} are malformed");
        Ok(())
    }
}

impl Step {
    pub fn as_ragged(&self) -> Option<&Ragged> {
        match self {
            Step::Library(LibraryCall { routine: Routine::Ragged(ragged), .. }) => Some(ragged),
            _ => None,
        }
    }

    /// How often a loop's body runs if the data spread evenly, if that body is a round of a routed exchange.
    pub fn expected_rounds(body: &[Step]) -> Option<u64> {
        body.iter().find_map(|step| step.as_ragged()?.expected_rounds)
    }
}
