//! Sorts unsigned integers by their digits.

use crate::strided::simd::prefetch;
use std::ops::{BitOr, BitXor, Shr};

/// Up to this many entries, comparing them is faster than counting their digits.
const FEW: usize = 192;
/// A pass writes to as many places as a digit has values, and each needs a line of the cache.
const DIGIT_BITS: u32 = 11;
/// Entries of up to this many bytes stay in a cache for several passes.
const CACHED_BYTES: usize = 256 << 10;
/// Up to this many sorted runs are merged, as those from a few devices are.
const MOST_RUNS: usize = 4;

pub(super) trait Entry:
    Copy + Ord + Into<u128> + BitOr<Output = Self> + BitXor<Output = Self> + Shr<u32, Output = Self>
{
    /// The last bits of a number.
    fn of(number: u128) -> Self;
}

macro_rules! entries {
    ($($entry:ty),*) => {$(
        impl Entry for $entry {
            fn of(number: u128) -> $entry {
                number as $entry
            }
        }
    )*};
}

entries!(u32, u64, u128);

/// Sorts `entries`, and gives the slice in which they end up. Those that differ only in their `tail` of last bits must be in order already.
pub(super) fn sort<'a, E: Entry>(
    mut entries: &'a mut [E],
    mut spare: &'a mut [E],
    tail: u32,
) -> &'a [E] {
    // A stretch with no descent is passed over by vectors.
    let has_descent = |&start: &usize| {
        let stretch = &entries[start - 1..entries.len().min(start + FEW)];
        stretch.iter().zip(&stretch[1..]).fold(false, |found, (one, next)| found | (next < one))
    };
    let stretches = (1..entries.len()).step_by(FEW).filter(has_descent);
    let descents = stretches
        .flat_map(|start| start..entries.len().min(start + FEW))
        .filter(|&at| entries[at] < entries[at - 1]);
    let mut ends = Vec::from_iter(descents.take(MOST_RUNS).chain([entries.len()]));
    if ends.len() > MOST_RUNS {
        return if by_digits(entries, spare, tail) { spare } else { entries };
    }
    while ends.len() > 1 {
        let mut start = 0;
        for pair in ends.chunks(2) {
            let end = pair[pair.len() - 1];
            merge(&entries[start..pair[0]], &entries[pair[0]..end], &mut spare[start..end]);
            start = end;
        }
        ends = ends.chunks(2).map(|pair| pair[pair.len() - 1]).collect();
        (entries, spare) = (spare, entries);
    }
    entries
}

/// It works from both ends at once, as each step must wait for the comparison before it.
fn merge<E: Entry>(mut left: &[E], mut right: &[E], mut merged: &mut [E]) {
    while let steps @ 1.. = left.len().min(right.len()) / 2 {
        let (mut first, mut past) = ([0, 0], [left.len(), right.len()]);
        let (head, rest) = merged.split_at_mut(steps);
        let (middle, end) = rest.split_at_mut(rest.len() - steps);
        for (least, most) in head.iter_mut().zip(end.iter_mut().rev()) {
            let (one, other) = (left[first[0]], right[first[1]]);
            *least = one.min(other);
            first = [first[0] + usize::from(one <= other), first[1] + usize::from(one > other)];
            let (one, other) = (left[past[0] - 1], right[past[1] - 1]);
            *most = one.max(other);
            past = [past[0] - usize::from(one > other), past[1] - usize::from(one <= other)];
        }
        (left, right, merged) = (&left[first[0]..past[0]], &right[first[1]..past[1]], middle);
    }
    let (short, long) = if left.len() < right.len() { (left, right) } else { (right, left) };
    let before = short.first().map_or(0, |only| long.partition_point(|entry| entry < only));
    merged[..before].copy_from_slice(&long[..before]);
    merged[before..][..short.len()].copy_from_slice(short);
    merged[before + short.len()..].copy_from_slice(&long[before..]);
}

/// Sorts `entries`, and says whether they ended up in `spare`.
fn by_digits<E: Entry>(entries: &mut [E], spare: &mut [E], tail: u32) -> bool {
    if entries.len() <= FEW {
        entries.sort_unstable();
        return false;
    }
    let differing = entries.iter().fold(E::of(0), |bits, &entry| bits | (entry ^ entries[0]));
    let differing: u128 = differing.into() >> tail << tail;
    if differing == 0 {
        return false;
    }
    let (low, high) = (differing.trailing_zeros(), u128::BITS - differing.leading_zeros());
    let widest = DIGIT_BITS.min(entries.len().ilog2());
    let passes = (high - low).div_ceil(widest);
    if passes <= 2 || (passes <= 4 && size_of_val(entries) <= CACHED_BYTES) {
        let (bits, mut from, mut to) = ((high - low).div_ceil(passes), entries, spare);
        for pass in 0..passes {
            distribute(from, to, low + pass * bits, bits);
            (from, to) = (to, from);
        }
        return passes % 2 == 1;
    }
    let mut start = 0;
    for end in distribute(entries, spare, high - widest, widest) {
        let end = end as usize;
        let (bucket, other) = (&mut spare[start..end], &mut entries[start..end]);
        if by_digits(bucket, other, tail) {
            bucket.copy_from_slice(other);
        }
        start = end;
    }
    true
}

/// Moves entries into the order of one digit, and gives where those with each value of it end.
fn distribute<E: Entry>(from: &[E], to: &mut [E], shift: u32, bits: u32) -> Vec<u32> {
    let mut places = vec![0u32; 1 << bits];
    let mask = places.len() - 1;
    let digit = |entry: E| (entry >> shift).into() as usize & mask;
    from.iter().for_each(|&entry| places[digit(entry)] += 1);
    places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
    for &entry in from {
        let place = &mut places[digit(entry)];
        to[*place as usize] = entry;
        // The CPU follows too few streams to fetch each bucket's next line by itself.
        prefetch(to.as_ptr().wrapping_add(*place as usize).cast::<u8>().wrapping_add(64));
        *place += 1;
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_spread_and_any_runs_are_sorted_as_by_comparison() {
        let mut state = 1u64;
        for (len, bits, runs) in [0, 1, 2, 193, 5000, 70_000].into_iter().flat_map(|len| {
            [0, 3, 12, 32]
                .into_iter()
                .flat_map(move |bits| [0, 1, 2, 3, 4, 9].map(|runs| (len, bits, runs)))
        }) {
            let mut keys = Vec::from_iter((0..len).map(|_| {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                state >> 32 >> (32 - bits)
            }));
            if let Some(run) = usize::checked_div(len, runs) {
                keys.chunks_mut(run + 7).for_each(<[u64]>::sort_unstable);
            }
            for tail in [0, 32] {
                let entry = |(position, key): (usize, &u64)| {
                    key << tail | if tail > 0 { position as u64 } else { 0 }
                };
                let mut entries = Vec::from_iter(keys.iter().enumerate().map(entry));
                let mut expected = entries.clone();
                expected.sort_unstable();
                assert!(
                    sort(&mut entries, &mut vec![0; len], tail) == expected,
                    "{len} keys of {bits} bits in {runs} runs"
                );
            }
        }
    }
}
