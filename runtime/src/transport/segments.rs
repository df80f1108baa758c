//! What one device sends and receives in one run of a ragged exchange.

use crate::{Error, Result};

/// Some bytes of a device's memory, and the device at their other end.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub peer: usize,
    pub address: usize,
    pub bytes: usize,
}

impl Segment {
    pub fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

/// Both lists are in the order of the peers, and no segment is empty. Those of two devices match in their order.
#[derive(Default)]
pub(crate) struct Segments {
    pub sent: Vec<Segment>,
    pub received: Vec<Segment>,
}

impl Segments {
    /// The segments that a device receives, peer by peer.
    pub fn arrivals(&self) -> impl Iterator<Item = &[Segment]> {
        self.received.chunk_by(|one, other| one.peer == other.peer)
    }

    /// Pairs what a device receives from one peer with what that peer has `sent` to it.
    pub fn matched(
        sent: &[Segment],
        device: usize,
        received: &[Segment],
    ) -> Result<Vec<[Segment; 2]>> {
        let [start, end] =
            [device, device + 1].map(|edge| sent.partition_point(|it| it.peer < edge));
        let bytes = |segment: &Segment| segment.bytes;
        if !sent[start..end].iter().map(bytes).eq(received.iter().map(bytes)) {
            return Err(Error::internal("two devices disagree on the sizes in a routed exchange"));
        }
        Ok(sent[start..end].iter().zip(received).map(|(from, to)| [*from, *to]).collect())
    }
}
