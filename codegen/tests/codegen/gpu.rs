//! Runs PTX in the emulator, over its whole grid. The other files' tests do so through [`call`].

use crate::harness::{Loaded, Machine, Memory, input, line, operand};
use axloom_core::DType::{F32, I32};
use axloom_core::abi::{Fault, Slots};
use axloom_core::gpu::{BLOCK_THREADS, Entry, GpuCode, Helper, Schedule, Word};
use axloom_core::kernel::{Dim, Effect, Kernel, Role, Stride};
use axloom_core::{ReduceOp, Scalar};
use axloom_emulator::ptx::Module;

pub fn call(code: &GpuCode, modules: &[Module], index: usize, words: &[i64]) -> Fault {
    let (kernel, mut fault) = (&code.kernels[index], Fault::default());
    let calls = kernel.calls(words);
    let mut scratch = vec![u128::MAX; calls[0].scratch_bytes as usize / 16];
    let (scratch, fault_at) = (scratch.as_mut_ptr_range(), &raw mut fault as u64);
    let mut ranges = Memory::live();
    ranges.extend([scratch.start as u64..scratch.end as u64, fault_at..fault_at + 16]);
    let find = |first: u64, bytes: u64, _| {
        let is_inside = ranges.iter().any(|it| it.contains(&first) && first + bytes <= it.end);
        is_inside.then_some(first as *mut u8)
    };
    for mut call in calls {
        call.words[kernel.words().of(Word::Scratch)] = scratch.start as i64;
        call.words.push(fault_at as i64);
        let parameters: Vec<_> = call.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (name, grid) = (call.entry.symbol(index), (call.blocks, BLOCK_THREADS as usize));
        // SAFETY: the ranges are this thread's own, and alive.
        unsafe { modules[kernel.module].launch(&name, grid, &parameters, &find) }.unwrap();
    }
    fault
}

/// Sums or scans the middle one of three dimensions, of which the last may be missing.
fn fold(dims: usize, scans: bool) -> Kernel {
    let mut kernel = line(Role::Parallel);
    let (value, reduce_op) = (input(&mut kernel, I32), ReduceOp::Sum);
    let dim = |role| Dim { role, fixed: None };
    kernel.dims =
        [Role::Parallel, Role::Reduced, Role::Parallel][..dims].iter().map(|&it| dim(it)).collect();
    kernel.operands = vec![operand(I32, &[]); 2];
    kernel.operands.iter_mut().for_each(|it| it.strides = vec![Stride::Given; dims].into());
    kernel.effects.push(match scans {
        true => Effect::Scan { operand: 1, value, start: None, reverse: false, reduce_op },
        false => Effect::Reduce { operand: 1, value, reduce_op },
    });
    kernel
}

fn words(extents: &[i64], operands: [(&Memory, &[i64]); 2]) -> Vec<i64> {
    let slots = Slots::new(extents.len(), [0, 0]);
    let mut words = vec![0; slots.words()];
    words[Slots::FIRST] = 1;
    for (operand, (memory, strides)) in operands.into_iter().enumerate() {
        words[slots.pointer(operand)] = memory.address(0);
        for (dim, &extent) in extents.iter().enumerate() {
            (words[slots.extent(dim)], words[slots.stride(operand, dim)]) = (extent, strides[dim]);
        }
    }
    words
}

fn integers(values: impl Iterator<Item = i64>) -> Vec<Scalar> {
    values.map(|value| Scalar::int(I32, value.into())).collect()
}

#[test]
fn long_folds_go_in_chunks_and_match_plain_loops() {
    let kernels = [fold(2, false), fold(2, true), fold(3, false), fold(3, true)];
    let loaded = Loaded::new(&kernels, &Machine::Gpu);
    let Loaded::Gpu(code, _) = &loaded else { unreachable!() };
    // A scan with many chunks takes a third launch, which adds them up in sections.
    for (outer, len, inner, scan_calls) in
        [(1, 270_001, 1, 3), (3, 9000, 1, 2), (1, 5003, 7, 3), (2, 200, 45, 2)]
    {
        for scans in [false, true] {
            let (dims, term) =
                (if inner == 1 { 2 } else { 3 }, |element: i64| element * element % 101 - 50);
            let mut sums: Vec<_> = (0..outer * len * inner).map(term).collect();
            let source = Memory::of(&integers(sums.iter().copied()), true);
            for element in (0..sums.len()).filter(|&element| element as i64 / inner % len > 0) {
                sums[element] += sums[element - inner as usize];
            }
            let is_kept = |element: &i64| scans || element / inner % len == len - 1;
            let expected =
                integers((0..sums.len() as i64).filter(is_kept).map(|it| sums[it as usize]));
            let target = Memory::of(&vec![Scalar::int(I32, 7); expected.len()], true);
            let dense = [len * inner, inner, 1];
            let written = if scans { dense } else { [inner, 0, 1] };
            let words =
                words(&[outer, len, inner][..dims], [(&source, &dense), (&target, &written)]);
            let kernel = 2 * (dims - 2) + usize::from(scans);
            assert_eq!(
                code.kernels[kernel].calls(&words).len(),
                if scans { scan_calls } else { 2 }
            );
            loaded.call(kernel, &words);
            assert!(target.values() == expected, "{outer} x {len} x {inner}, scanning: {scans}");
        }
    }
}

#[test]
fn a_long_scan_fills_the_gpu_and_waits_for_few_loads_in_turn() {
    let code = axloom_codegen::gpu::compile(&[fold(2, true)], &Default::default()).unwrap();
    let (kernel, memory) = (&code.kernels[0], Memory::of(&integers(0..1), true));
    let Schedule::Scan { points, .. } = kernel.schedule else { panic!("{kernel:?}") };
    let calls = kernel.calls(&words(&[1, 1 << 26], [(&memory, &[0, 1]); 2]));
    assert_eq!(calls[0].blocks * u64::from(BLOCK_THREADS), 1 << 20);
    assert_eq!(calls[0].words[kernel.words().of(Word::Steps)] / i64::from(points), 16);
}

#[test]
fn a_copy_gets_the_entry_point_that_suits_its_strides() {
    let kernels = [false, true].map(|dense| Helper::Copy { dtype: I32, dense }.kernel());
    let loaded = Loaded::new(&kernels, &Machine::Gpu);
    let Loaded::Gpu(code, _) = &loaded else { unreachable!() };
    for (kernel, row, read, entry) in [
        (1, 44, [0, 37 * 44, 44, 1], Entry::Wide),
        (1, 43, [0, 37 * 43, 43, 1], Entry::Points),
        (0, 43, [0, 37 * 43, 1, 37], Entry::Tiles),
        (0, 43, [0, 1, 3, 3 * 37], Entry::Points),
    ] {
        let elements = 0..3 * 37 * row;
        let source = Memory::of(&integers(elements.clone()), false);
        let target = Memory::of(&integers(elements.clone().map(|_| -1)), false);
        let words = words(&[1, 3, 37, row], [(&target, &[0, 37 * row, row, 1]), (&source, &read)]);
        assert_eq!(code.kernels[kernel].calls(&words)[0].entry, entry);
        loaded.call(kernel, &words);
        let origin =
            |it: i64| it / row / 37 * read[1] + it / row % 37 * read[2] + it % row * read[3];
        assert!(target.values() == integers(elements.map(origin)), "{entry:?}");
    }
}

#[test]
fn rows_just_over_a_power_of_two_leave_few_threads_idle() {
    let loaded = Loaded::new(&[Helper::Copy { dtype: I32, dense: true }.kernel()], &Machine::Gpu);
    let Loaded::Gpu(code, _) = &loaded else { unreachable!() };
    // A block has room for 1,024 points, and each of its warps for 128.
    for (rows, row, blocks) in [(16, 513, 10), (16, 1028, 18), (3, 1024, 3), (1, 4097, 5)] {
        let elements = integers(0..rows * row);
        let source = Memory::of(&elements, false);
        let target = Memory::of(&vec![Scalar::int(I32, -1); elements.len()], false);
        let dense = [0, 0, row, 1];
        let words = words(&[1, 1, rows, row], [(&target, &dense), (&source, &dense)]);
        assert_eq!(code.kernels[0].calls(&words)[0].blocks, blocks, "{rows} x {row}");
        loaded.call(0, &words);
        assert!(target.values() == elements, "{rows} x {row}");
    }
}

#[test]
fn the_mlir_of_each_schedule_is_kept() {
    let copies = [false, true].map(|dense| Helper::copy(F32, dense).kernel());
    let small = |mut kernel: Kernel| {
        kernel.dims.drain(..2);
        kernel.operands.iter_mut().for_each(|operand| drop(operand.strides.drain(..2)));
        kernel
    };
    let [transpose, copy] = copies.map(small);
    let kernels = [
        ("copy", copy),
        ("transpose", transpose),
        ("sum", fold(2, false)),
        ("scan", fold(2, true)),
    ];
    for (name, kernel) in kernels {
        insta::assert_snapshot!(
            name,
            axloom_codegen::gpu::mlir(&[kernel], &Default::default()).unwrap()
        );
    }
}
