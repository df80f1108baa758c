//! Holds each instruction set's transforms to the definition, in each way that lines can lie.

use super::batched::choices;
use super::lines::{LineBatch, Shape, StridedLines, Traffic};
use crate::memory::Pages;
use crate::tests::fft::naive_dft;
use axloom_core::Precision::{self, Double, Single};
use axloom_core::plan::FftKind::*;
use num_complex::Complex64;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

/// Lines in a block of their own, with every other byte set.
struct Block {
    pages: Pages,
    side: StridedLines,
    precision: Precision,
    parts: usize,
}

impl Block {
    /// The strides are in elements.
    fn new(precision: Precision, parts: usize, len: usize, [step, across]: [usize; 2]) -> Block {
        let (pages, width) = (Pages::new(BYTES, BYTES).unwrap(), parts * precision.bytes());
        // SAFETY: the block is this long.
        unsafe { pages.pointer().write_bytes(0xff, BYTES) };
        let [step, across] = [step, across].map(|stride| (stride * width) as isize);
        Block {
            side: StridedLines { start: pages.pointer(), len, step, across },
            pages,
            precision,
            parts,
        }
    }

    /// Gives an element, and leaves another in its place.
    fn swap(&self, line: usize, element: usize, new: [f64; 2]) -> Complex64 {
        let (at, mut old) = (self.side.at(line, element), [0.0; 2]);
        for part in 0..self.parts {
            // SAFETY: the strides of the tests keep every line in the block.
            old[part] = unsafe {
                match self.precision {
                    Single => at.cast::<f32>().add(part).replace(new[part] as f32).into(),
                    _ => at.cast::<f64>().add(part).replace(new[part]),
                }
            };
        }
        Complex64::new(old[0], old[1])
    }
}

const BYTES: usize = 128 << 10;
const COUNT: usize = 21;

fn check(shape: Shape, strides: [usize; 2]) {
    let (parts, lens) = (shape.parts(), shape.lens());
    let value = |line: usize, element: usize| {
        let part = |seed: usize| ((line * 31 + element * element * seed) % 19) as f64 - 9.0;
        [part(7), if parts[0] == 2 { part(11) + 1.0 } else { 0.0 }]
    };
    let signal = |line| {
        (0..lens[0])
            .map(|k| value(line, k))
            .map(|[re, im]| Complex64::new(re, im))
            .collect::<Vec<_>>()
    };
    let expected: Vec<_> =
        (0..COUNT).map(|line| naive_dft(shape.kind, shape.len, &signal(line))).collect();
    for lines in choices(shape).chain([shape.plan(false).unwrap()]) {
        let [from, to] =
            [0, 1].map(|side| Block::new(shape.precision, parts[side], lens[side], strides));
        for (line, element) in (0..COUNT).flat_map(|line| (0..lens[0]).map(move |k| (line, k))) {
            from.swap(line, element, value(line, element));
        }
        let rest = StridedLines { start: from.side.at(0, 1), len: lens[0] - 1, ..from.side };
        let scratch = Pages::new(lines.scratch_bytes(), 0).unwrap();
        let traffic = Traffic { cold_source: true, cold_target: true };
        let stretches = [StridedLines { len: 1, ..from.side }, rest];
        let batch = LineBatch { from: &stretches, to: to.side, count: COUNT, traffic };
        // SAFETY: the lines lie in their blocks, and the scratch is as long as was asked for.
        unsafe { lines.run(batch, scratch.pointer()) };
        let tolerance = if shape.precision == Single { 1e-4 } else { 1e-12 };
        for (line, modes) in expected.iter().enumerate() {
            for (k, mode) in modes.iter().enumerate() {
                let error = (to.swap(line, k, [f64::from_bits(!0); 2]) - mode).norm();
                assert!(error < tolerance, "{} of {}, strides {strides:?}", shape.kind, shape.len);
            }
        }
        // SAFETY: the block is this long.
        let words =
            unsafe { std::slice::from_raw_parts(to.pages.pointer().cast::<u64>(), BYTES / 8) };
        assert!(words.iter().all(|&word| word == !0), "a cell between the lines was written");
    }
}

#[test]
fn every_engine_matches_the_definition_and_writes_only_its_lines() {
    for (len, precision) in [(42, Double), (32, Double), (60, Single), (64, Single)] {
        for kind in [Forward, Inverse, RealForward, RealInverse] {
            for strides in [[1, 80], [32, 1], [23, 1], [2, 131]] {
                check(Shape { kind, len, precision }, strides);
            }
        }
    }
}

thread_local! {
    /// The bytes that this thread has from the allocator, and the most that it has had.
    static HELD: Cell<[i64; 2]> = const { Cell::new([0; 2]) };
}

struct Counting;

fn count(change: i64) {
    HELD.with(|held| held.update(|[now, most]| [now + change, most.max(now + change)]));
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn the_bound_on_a_transforms_tables_holds_and_is_not_far_off() {
    // A power of two, smooth lengths, primes for both of rustfft's algorithms, and mixtures.
    for len in [65_536, 60_000, 78_125, 65_537, 65_539, 49_157, 2 * 32_771, 251 * 257, 64 * 1009] {
        for kind in [Forward, RealForward, RealInverse] {
            let shape = Shape { kind, len, precision: Single };
            HELD.set([0; 2]);
            let lines = shape.plan(false).unwrap();
            let (most, bound) = (HELD.get()[1] as u64, shape.table_bytes());
            assert!(most <= bound && bound < 10 * most, "{kind} of {len}: {most} for {bound}");
            assert!(Arc::ptr_eq(&lines, &shape.plan(false).unwrap()), "the tables aren't shared");
        }
    }
}

#[test]
fn tables_that_no_machine_could_hold_are_refused() {
    let shape = Shape { kind: Forward, len: (1 << 40) + 15, precision: Double };
    let refusal = shape.plan(false).err().unwrap().to_string();
    assert!(refusal.contains("out of memory: the tables of an FFT of 1099511627791"), "{refusal}");
}
