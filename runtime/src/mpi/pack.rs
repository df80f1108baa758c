//! Packs and unpacks messages in the host's memory.

use crate::strided::Move;
use crate::transport::message::PackedMessage;

impl PackedMessage {
    /// # Safety
    /// `frame` and `packed` must be valid for the frame and the message, and disjoint.
    pub unsafe fn pack(&self, frame: *mut u8, packed: *mut u8) {
        for (framed, packed, extents) in self.ends(frame, packed) {
            // SAFETY: as the caller says.
            unsafe { Move::new((framed.0, framed.1), packed, extents).copy(self.width) };
        }
    }

    /// # Safety
    /// As for [`PackedMessage::pack`].
    pub unsafe fn unpack(&self, frame: *mut u8, packed: *mut u8) {
        for (framed, packed, extents) in self.ends(frame, packed) {
            // SAFETY: as the caller says.
            unsafe { Move::new((packed.0, packed.1), framed, extents).copy(self.width) };
        }
    }

    fn ends(
        &self,
        frame: *mut u8,
        packed: *mut u8,
    ) -> impl Iterator<Item = (End<'_>, End<'_>, &[u64])> {
        self.items.iter().map(move |item| {
            let framed = (frame.wrapping_offset(item.offset as isize), &item.strides[..]);
            let packed = packed.wrapping_offset(item.packed_offset as isize);
            (framed, (packed, &item.packed_strides[..]), &item.extents[..])
        })
    }
}

/// An address and its strides.
type End<'a> = (*mut u8, &'a [i64]);
