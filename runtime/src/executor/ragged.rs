//! Reads the segments of a ragged exchange from its lists, checks them, and hands them to the transport.

use super::CallState;
use crate::device::Map;
use crate::transport::{Halt, Segment, Segments};
use crate::{Error, Result};
use axloom_core::plan::{BufferId, ExchangeId, Mode, Ragged, Step};

pub(super) struct Trade {
    exchange: ExchangeId,
    device: usize,
    peers: Vec<usize>,
    /// The source and the target, each with the lists of its segments' starts and lengths.
    sides: [[BufferId; 3]; 2],
    row_bytes: usize,
    /// Whether the target must get zeros wherever nothing arrives.
    clears: bool,
}

impl Trade {
    pub fn new(step: &Step, ragged: &Ragged, map: &Map) -> Trade {
        let (mesh, axes) = (&map.plan.mesh, &map.plan.exchanges[ragged.exchange].mesh);
        let accesses = step.accesses();
        Trade {
            exchange: ragged.exchange,
            device: map.device,
            peers: (0..mesh.extent(axes)).map(|rank| mesh.moved(map.device, axes, rank)).collect(),
            sides: [[0, 1, 2], [5, 3, 4]].map(|side| side.map(|it| accesses[it].buffer)),
            row_bytes: ragged.row_bytes(map.plan, map.device) as usize,
            clears: accesses[5].mode == Mode::Write,
        }
    }
}

impl CallState {
    pub(super) fn trade(&mut self, trade: &Trade) -> Result<(), Halt> {
        let _here = self.places[trade.exchange].enter();
        let [sent, received] = trade.sides.map(|side| self.segments(trade, side));
        let segments = Segments { sent: sent?, received: received? };
        let target = self.slot(trade.sides[1][0]);
        let (mut done, end) = (target.pointer().addr(), target.pointer().addr() + target.len());
        let mut taken = Vec::from_iter(segments.received.iter().map(|it| (it.address, it.bytes)));
        taken.sort_unstable();
        for (address, bytes) in taken.into_iter().chain([(end, 0)]) {
            if address < done {
                return Err(Error::internal("two segments of a routed exchange overlap").into());
            } else if trade.clears && address > done {
                let gap = self.bases.slot(trade.sides[1][0]).with_addr(done);
                // SAFETY: the gap lies in the target, which the verifier saw to be neither shared nor lent.
                unsafe { self.device.clear(gap, address - done) }?;
            }
            done = address + bytes;
        }
        // SAFETY: the segments lie in their blocks and the received ones are apart. After a failure the slots stay as they are.
        unsafe { self.transport.trade(trade.device, &segments, self.clock) }?;
        let remote = segments.received.iter().filter(|it| it.peer != trade.device);
        let collective = &mut self.collectives[trade.exchange];
        collective.runs += 1;
        collective.bytes_received += remote.map(|it| it.bytes as u64).sum::<u64>();
        Ok(())
    }

    fn segments(&self, trade: &Trade, side: [BufferId; 3]) -> Result<Vec<Segment>> {
        let [block, starts, lengths] =
            side.map(|it| self.slots[it].as_ref().expect("a verified plan has filled the slot"));
        let (starts, lengths) = (self.device.contents(starts)?, self.device.contents(lengths)?);
        let entries = starts.as_chunks().0.iter().zip(lengths.as_chunks().0);
        let (first, mut segments) = (block.pointer().expose_provenance(), Vec::new());
        for ((start, length), &peer) in entries.zip(trade.peers.iter().cycle()) {
            let [start, bytes] = [start, length]
                .map(|it| i128::from(i64::from_ne_bytes(*it)) * trade.row_bytes as i128);
            if bytes == 0 {
                continue;
            } else if start < 0 || bytes < 0 || start + bytes > block.len() as i128 {
                return Err(Error::internal("a segment of a routed exchange is outside its block"));
            }
            segments.push(Segment { peer, address: first + start as usize, bytes: bytes as usize });
        }
        segments.sort_by_key(|segment| segment.peer);
        Ok(segments)
    }
}
