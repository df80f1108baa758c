//! Spreads a box over blocks of threads. It depends on sizes alone, so results don't depend on
//! the GPU.

use super::{
    BLOCK_SHIFT, Entry, GpuKernel, PARTIAL_BYTES, Round, Schedule, WARP_SHIFT, Word, Words,
};

/// Of the threads that keep the largest GPUs busy.
const BUSY_SHIFT: u32 = 18;
/// Of the terms that a thread should have before a reduction is cut into chunks.
const TERMS_SHIFT: u32 = 4;
/// Of the accumulators of earlier chunks that a scan's thread may add up before sections pay.
const EARLIER_SHIFT: u32 = 4;
/// A thinner box would leave most of a tile's threads idle.
const THINNEST_TILE: u64 = 8;

/// One launch of [`super::BLOCK_THREADS`] threads a block.
#[derive(Clone, Debug)]
pub struct Call {
    pub entry: Entry,
    pub blocks: u64,
    /// All its arguments, with [`Word::Tag`] and [`Word::Scratch`] left at 0.
    pub words: Vec<i64>,
    pub scratch_bytes: u64,
    layout: Words,
}

impl Call {
    fn with(mut self, word: Word, value: impl Into<u64>) -> Call {
        self.words[self.layout.of(word)] = value.into() as i64;
        self
    }

    fn with_radix(mut self, dim: usize, radix: u64) -> Call {
        self.words[self.layout.radix(dim)] = radix as i64;
        self.words[self.layout.reciprocal(dim)] = (u64::MAX / radix) as i64;
        self
    }

    fn on(self, entry: Entry, blocks: u64) -> Call {
        Call { entry, blocks, ..self }
    }
}

/// The shift of the least power of two that reaches `count`.
fn shift_for(count: u64) -> u32 {
    count.next_power_of_two().ilog2()
}

/// The blocks that give each of some items a group of threads.
fn blocks_for(items: u64, group: u32) -> u64 {
    items.div_ceil(1 << (BLOCK_SHIFT - group))
}

impl GpuKernel {
    /// The launches that cover a box which isn't empty, in order. `words` are as on the CPU, but
    /// an address may be an offset from one that is aligned to 16 bytes.
    pub fn calls(&self, words: &[i64]) -> Vec<Call> {
        let (slots, layout) = (self.slots(), self.words());
        let extents: Vec<u64> =
            (0..self.roles.len()).map(|dim| words[slots.extent(dim)] as u64).collect();
        let mut words = words.to_vec();
        words.resize(layout.count(), 0);
        let call = Call { entry: Entry::Points, blocks: 1, words, scratch_bytes: 0, layout };
        let call = (0..extents.len()).fold(call, |call, dim| call.with_radix(dim, extents[dim]));
        match self.schedule {
            Schedule::Map { points, lanes, ref wide, ref staged, ref contested } => {
                let tiles = staged.first().and_then(|&first| self.tiles(&call, &extents, first));
                let call = tiles.unwrap_or_else(|| self.map(call, &extents, points, (lanes, wide)));
                if contested.is_empty() { vec![call] } else { self.rounds(call, contested) }
            }
            Schedule::Reduce { reductions } => self.reduce(call, &extents, reductions),
            Schedule::Scan { reductions, .. } => self.scan(call, &extents, reductions),
        }
    }

    fn map(&self, call: Call, extents: &[u64], points: u32, wide: (u32, &[(usize, u32)])) -> Call {
        let Some((&row, outer)) = extents.split_last() else {
            return call.with(Word::Items, 1u64);
        };
        let (slots, (lanes, wide)) = (self.slots(), wide);
        let is_aligned = |&(operand, bytes): &(usize, u32)| {
            let mut steps = (0..outer.len()).filter(|&dim| outer[dim] > 1);
            call.words[slots.pointer(operand)] % i64::from(lanes * bytes) == 0
                && steps.all(|dim| call.words[slots.stride(operand, dim)] % i64::from(lanes) == 0)
        };
        let is_wide = lanes > 1 && row.is_multiple_of(lanes.into()) && wide.iter().all(is_aligned);
        let rows = outer.iter().product();
        let stretches = |group: u32| row.div_ceil(u64::from(points) << group);
        let blocks = |group: u32| blocks_for(rows, group).saturating_mul(stretches(group));
        // A real FFT leaves rows just over a power of two, of which the widest group would idle half.
        // No group is cut below a warp, whose accesses should stay together.
        let widest = shift_for(row.div_ceil(points.into())).min(BLOCK_SHIFT);
        let groups = (WARP_SHIFT..=widest).rev();
        let group = groups.min_by_key(|&group| blocks(group)).unwrap_or(widest);
        call.with_radix(outer.len(), stretches(group))
            .with(Word::Items, rows)
            .with(Word::GroupShift, group)
            .on(if is_wide { Entry::Wide } else { Entry::Points }, blocks(group))
    }

    fn rounds(&self, call: Call, contested: &[usize]) -> Vec<Call> {
        let (slots, mut least, mut most) = (self.slots(), 0, 0);
        for &operand in contested {
            let dims =
                (0..self.roles.len()).map(|dim| (slots.extent(dim), slots.stride(operand, dim)));
            let axes = (0..self.indexed[operand]).map(|axis| {
                (slots.indexed_len(operand, axis), slots.indexed_stride(operand, axis))
            });
            let reach =
                |(len, stride): (usize, usize)| (call.words[len] - 1).max(0) * call.words[stride];
            let reaches = dims.chain(axes).map(reach);
            least = least.min(reaches.clone().filter(|&reach| reach < 0).sum());
            most = most.max(reaches.filter(|&reach| reach > 0).sum());
        }
        let tickets = ((most - least + 1) as u64) * contested.len() as u64;
        let call = Call { scratch_bytes: (8 * tickets).next_multiple_of(PARTIAL_BYTES), ..call };
        let call = call.with(Word::Ticket, i64::unsigned_abs(least));
        [Round::Clear, Round::Bid, Round::Act]
            .map(|it| call.clone().with(Word::Round, it as u64))
            .into()
    }

    /// If the operand is contiguous along another dimension than the last.
    fn tiles(&self, call: &Call, extents: &[u64], operand: usize) -> Option<Call> {
        let (slots, last) = (self.slots(), extents.len() - 1);
        let stride = |dim| call.words[slots.stride(operand, dim)].unsigned_abs();
        let is_long = |dim: usize| extents[dim] >= THINNEST_TILE;
        let across = (0..last).find(|&dim| stride(dim) == 1 && is_long(dim))?;
        let radix = |dim: usize| match dim == across || dim == last {
            true => extents[dim].div_ceil(1 << WARP_SHIFT),
            false => extents[dim],
        };
        (stride(last) >= THINNEST_TILE && is_long(last)).then(|| {
            let call = call.clone().with_radix(across, radix(across)).with_radix(last, radix(last));
            call.with(Word::Across, across as u64).on(Entry::Tiles, (0..=last).map(radix).product())
        })
    }

    /// The number of elements or lines, the extents that each reduces, and whether those come last.
    fn reduction_sizes(&self, extents: &[u64]) -> (u64, Vec<u64>, bool) {
        let (reduced, kept) = self.reduced_and_kept();
        let items = kept.iter().map(|&dim| extents[dim]).product();
        (items, reduced.iter().map(|&dim| extents[dim]).collect(), reduced.last() > kept.last())
    }

    fn reduce(&self, call: Call, extents: &[u64], reductions: u32) -> Vec<Call> {
        let (elements, reduced, along_rows) = self.reduction_sizes(extents);
        let (row, rows) =
            reduced.split_last().map_or((1, 1), |(&row, outer)| (row, outer.iter().product()));
        let idle = BUSY_SHIFT.saturating_sub(shift_for(elements));
        let group_for = |terms: u64| {
            let most = match along_rows {
                true => idle.clamp(WARP_SHIFT, BLOCK_SHIFT),
                // Neighbouring threads keep to neighbouring elements, as far as there are any.
                false => idle.min(BLOCK_SHIFT - shift_for(elements).min(WARP_SHIFT)),
            };
            shift_for(terms.div_ceil(2)).min(most)
        };
        let terms = row.saturating_mul(rows).min(1 << 62);
        let group = group_for(terms);
        let chunk = shift_for(terms).saturating_sub(TERMS_SHIFT).min(idle).saturating_sub(group);
        // A thread that has several terms of a row finds the row once for all of them.
        let in_row = shift_for(row.div_ceil(8)).max(WARP_SHIFT).min(shift_for(row));
        let in_row = in_row.max((group + chunk).saturating_sub(shift_for(rows)));
        let scratch_bytes = (elements << chunk) * u64::from(reductions) * PARTIAL_BYTES;
        let call = call.with(Word::Items, elements);
        let first = (call.clone().with(Word::GroupShift, group).with(Word::ChunkShift, chunk))
            .with(Word::RowShift, in_row.min(group + chunk))
            .with(Word::Steps, rows)
            .on(Entry::Reduce, blocks_for(elements, group) << chunk);
        if chunk == 0 {
            return vec![first];
        }
        let group = group_for(1 << chunk);
        let second = (call.with(Word::GroupShift, group).with(Word::Spilled, 1u64 << chunk))
            .on(Entry::Reduce, blocks_for(elements, group));
        [first.with(Word::Spills, 1u64), second].map(|call| Call { scratch_bytes, ..call }).into()
    }

    fn scan(&self, call: Call, extents: &[u64], reductions: u32) -> Vec<Call> {
        let (lines, reduced, along_rows) = self.reduction_sizes(extents);
        let group = if along_rows { shift_for(reduced[0]).min(WARP_SHIFT) } else { 0 };
        // Chunks cost a second pass, which only a mostly idle GPU repays. They then fill it a few times.
        let threads = shift_for(lines) + group;
        let idle = if threads < BUSY_SHIFT - 2 { BUSY_SHIFT + 2 - threads } else { 0 };
        let long = shift_for(reduced[0]).saturating_sub(TERMS_SHIFT + group);
        let chunk = long.min(idle).min(2 * (EARLIER_SHIFT + 2 + group));
        // A chunk adds up the sections before its own, and then the earlier chunks of that.
        let section = if chunk > EARLIER_SHIFT + group { chunk.div_ceil(2) } else { chunk };
        let sections = 1 << (chunk - section);
        let call = (call.with(Word::Items, lines).with(Word::ItemsReciprocal, u64::MAX / lines))
            .with(Word::GroupShift, group)
            .with(Word::ChunkShift, chunk)
            .with(Word::RowShift, section)
            .with(Word::Steps, reduced[0].div_ceil(1 << (group + chunk)))
            .on(Entry::Scan, blocks_for(lines << chunk, group));
        if chunk == 0 {
            return vec![call];
        }
        let spills = lines * ((1 << chunk) + sections) * u64::from(reductions);
        let call = Call { scratch_bytes: spills * PARTIAL_BYTES, ..call };
        let first = call.clone().with(Word::Spills, 1u64);
        let last = call.with(Word::Spilled, 1u64 << chunk);
        let middle = (last.clone().with(Word::Spills, 1u64).with(Word::Sections, 1u64))
            .with(Word::ChunkShift, chunk - section)
            .with(Word::Steps, 0u64)
            .on(Entry::Scan, blocks_for(lines * sections, group));
        if sections > 1 { vec![first, middle, last] } else { vec![first, last] }
    }
}
