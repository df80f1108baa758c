//! The messages of one device in one slice of an exchange, with one launch to pack all and one to unpack.

use super::api::{Action, Circle, Message};
use super::commands::{Commands, Place, SCRATCH};
use super::group::GpuGroup;
use super::launch::Operands;
use super::route::{Inbound, Route};
use crate::Result;
use crate::device::StridedView;
use crate::transport::Spot;
use crate::transport::message::{Frame, PackedMessage};
use axloom_core::DType;
use axloom_core::geometry::Source;

/// The bases of the device's own block, and of what it receives. That of what it packs is [`SCRATCH`].
pub(super) const OWN: usize = 0;
pub(super) const INBOX: usize = 1;

pub(super) struct Leg {
    pub messages: Vec<Message<Place>>,
    /// Its scratch is the outbox.
    pub pack: Commands,
    /// Its scratch is the inbox.
    pub unpack: Commands,
    /// In the order of the peers: each one's frame, and its offset in the inbox, in elements.
    windows: Vec<(usize, Frame, i64)>,
}

/// Each region of a message, in its frame and then in the message, which is in the scratch.
fn regions_of(
    packed: &PackedMessage,
    (base, frame): Place,
    message: i64,
) -> impl Iterator<Item = Operands> {
    packed.items.iter().map(move |item| {
        let framed =
            StridedView { base, offset: frame + item.offset, strides: item.strides.clone() };
        let (offset, strides) = (message + item.packed_offset, item.packed_strides.clone());
        (item.extents[..].into(), vec![framed, StridedView { base: SCRATCH, offset, strides }])
    })
}

impl Leg {
    /// An all-gather comes with its circle, and with each device's rank in that.
    pub fn new(
        (gpus, device): (&GpuGroup, usize),
        dtype: DType,
        [mut pack, mut unpack]: [Commands; 2],
        Route { mut inbound, mut outbound }: Route,
        gather: Option<(Circle, impl Fn(usize) -> usize)>,
    ) -> Result<Leg> {
        let (own, mut messages, mut windows) = (gpus.rank_of(device), Vec::new(), Vec::new());
        inbound.retain(|it| !gpus.share_memory(device, it.peer));
        let gather = gather.map(|(circle, position)| {
            outbound.truncate(1);
            (circle, position, unpack.reserve(outbound[0].1.bytes * (inbound.len() + 1)))
        });

        let mut boxes = Vec::new();
        for Inbound { peer, frame, packed } in inbound {
            let message = match &gather {
                Some((_, position, all)) => all + (position(peer) * packed.bytes) as i64,
                None => {
                    let (at, bytes) = ((INBOX, unpack.reserve(packed.bytes)), packed.bytes);
                    let action = Action::ReceiveFrom(gpus.rank_of(peer));
                    messages.push(Message { devices: (peer, device), own, action, at, bytes });
                    at.1
                }
            };
            let window =
                packed.in_place().map(|start| message - start as i64).unwrap_or_else(|| {
                    let window = unpack.reserve(frame.elements() * packed.width);
                    boxes.extend(regions_of(&packed, (SCRATCH, window), message));
                    window
                });
            windows.push((peer, frame, window / dtype.bytes() as i64));
        }
        unpack.copy_all(dtype, &std::mem::take(&mut boxes))?;

        for (peer, packed) in outbound {
            let at = packed.in_place().map(|start| (OWN, start as i64)).unwrap_or_else(|| {
                let message = pack.reserve(packed.bytes);
                boxes.extend(regions_of(&packed, (OWN, 0), message));
                (SCRATCH, message)
            });
            let (devices, action) = match gather {
                Some((circle, _, all)) => {
                    ((device, device), Action::Gather { circle, to: (INBOX, all) })
                }
                None => ((device, peer), Action::SendTo(gpus.rank_of(peer))),
            };
            messages.push(Message { devices, own, action, at, bytes: packed.bytes });
        }
        boxes.iter_mut().for_each(|(_, views)| views.reverse());
        pack.copy_all(dtype, &boxes)?;
        Ok(Leg { messages, pack, unpack, windows })
    }

    /// Where some elements of a peer are in the inbox. A kernel judges its alignment by offsets, so
    /// this counts from the start of that.
    pub fn spot(&self, source: &Source) -> Option<Spot> {
        let nth = self.windows.binary_search_by_key(&source.region.device, |it| it.0).ok()?;
        let (_, frame, window) = &self.windows[nth];
        frame.spot(&source.first).map(|spot| Spot { offset: spot.offset + window, ..spot })
    }
}
