//! Runs a grid, a block at a time.

use super::arithmetic::{from_float, to_float, to_integer};
use super::{Action, Entry, GLOBALS, Instruction, Memory, Module, Shuffle, Space, Type};

const WARP: usize = 32;
/// What registers and shared memory hold before they are set.
const JUNK: u8 = 0xf7;

struct Thread {
    registers: Vec<u64>,
    /// The instruction that it will run next, or waits at.
    next: usize,
}

struct Block<'a> {
    entry: &'a Entry,
    globals: &'a [u8],
    parameters: &'a [u8],
    shared: Vec<u8>,
    memory: Memory<'a>,
}

impl Module {
    /// `parameters` lie one after the other.
    ///
    /// # Safety
    /// Whatever `memory` finds must be valid, and not in use by another thread.
    pub unsafe fn launch(
        &self,
        name: &str,
        (blocks, threads): (u64, usize),
        parameters: &[u8],
        memory: Memory,
    ) -> Result<(), String> {
        let entry = self.entries.get(name).ok_or_else(|| format!("there is no {name}"))?;
        let is_whole = parameters.len() == entry.parameters.iter().sum::<usize>();
        if !is_whole || blocks == 0 || threads > entry.most_threads || !threads.is_multiple_of(WARP)
        {
            return Err(format!("{name} can't take these parameters, or this grid"));
        }
        let thread = |_| Thread { registers: vec![0; entry.registers], next: 0 };
        let mut threads: Vec<_> = (0..threads).map(thread).collect();
        (0..blocks).rev().try_for_each(|number| {
            for (thread, index) in threads.iter_mut().zip(0..) {
                thread.next = 0;
                thread.registers.fill(u64::from_le_bytes([JUNK; 8]));
                thread.registers[..3].copy_from_slice(&[0, index, number]);
            }
            let shared = vec![JUNK; entry.shared_bytes];
            let mut block = Block { entry, globals: &self.globals, parameters, shared, memory };
            block.run(&mut threads).map_err(|why| format!("block {number} of {name}: {why}"))
        })
    }
}

impl Thread {
    fn operands(&self, instruction: &Instruction) -> [u64; 5] {
        let mut values = [0; 5];
        for (value, operand) in values.iter_mut().zip(&instruction.operands) {
            *value = self.registers[operand.register].wrapping_add(operand.constant);
        }
        values
    }
}

impl<'a> Block<'a> {
    /// The instruction at which all these threads wait. One return is as good as another.
    fn meeting(&self, threads: &[Thread]) -> Result<&'a Instruction, String> {
        let at = |thread: &Thread| &self.entry.code[thread.next];
        let has_ended = |thread: &Thread| matches!(at(thread).action, Action::Return);
        let first = &threads[0];
        match threads
            .iter()
            .find(|it| it.next != first.next && !(has_ended(it) && has_ended(first)))
        {
            Some(other) => Err(format!("`{}` waits for `{}`", at(first).text, at(other).text)),
            None => Ok(at(first)),
        }
    }

    fn run(&mut self, threads: &mut [Thread]) -> Result<(), String> {
        loop {
            threads.chunks_mut(WARP).rev().try_for_each(|warp| self.run_warp(warp))?;
            if let Action::Return = self.meeting(threads)?.action {
                return Ok(());
            }
            threads.iter_mut().for_each(|thread| thread.next += 1);
        }
    }

    fn run_warp(&mut self, warp: &mut [Thread]) -> Result<(), String> {
        loop {
            warp.iter_mut().rev().try_for_each(|thread| self.run_thread(thread))?;
            let instruction = self.meeting(warp)?;
            let Action::Shuffle(mode) = instruction.action else { return Ok(()) };
            let offered: Vec<_> = warp.iter().map(|thread| thread.operands(instruction)).collect();
            for (lane, thread) in warp.iter_mut().enumerate() {
                let [_, other, bound, members, _] = offered[lane].map(|it| it as u32 as usize);
                if members != u32::MAX as usize || bound != if mode == Shuffle::Up { 0 } else { 31 }
                {
                    return Err(format!("`{}` isn't of the whole warp", instruction.text));
                }
                let source = match mode {
                    Shuffle::Up => lane.checked_sub(other % WARP).unwrap_or(lane),
                    Shuffle::Butterfly => lane ^ (other % WARP),
                    Shuffle::Index => other % WARP,
                };
                thread.registers[instruction.results[0]] =
                    instruction.ty.extend(offered[source][0]);
                thread.next += 1;
            }
        }
    }

    /// Until it must wait for others, or has ended.
    fn run_thread(&mut self, thread: &mut Thread) -> Result<(), String> {
        loop {
            let instruction = &self.entry.code[thread.next];
            let holds = |(predicate, wanted): (usize, bool)| {
                (thread.registers[predicate] & 1 != 0) == wanted
            };
            if !instruction.guard.is_none_or(holds) {
                thread.next += 1;
                continue;
            }
            let (values, results) = (thread.operands(instruction), &instruction.results);
            let [a, b, c, d, _] = values;
            let piece = |count: usize| Type::Unsigned(instruction.ty.bits() / count as u32);
            match instruction.action {
                Action::Compute(ref compute) => {
                    thread.registers[results[0]] = compute([a, b, c, d])
                }
                Action::ComputePair(ref compute) => {
                    let [low, high] =
                        [0, 16].map(|at| compute([a, b, c, d].map(|it| it >> at & 0xffff)));
                    match results[..] {
                        [first, second] => {
                            (thread.registers[first], thread.registers[second]) = (low, high)
                        }
                        _ => thread.registers[results[0]] = high << 16 | low,
                    }
                }
                Action::Pack => {
                    let parts = &values[..instruction.operands.len()];
                    let ty = piece(parts.len());
                    thread.registers[results[0]] =
                        parts.iter().rfold(0, |whole, &part| whole << ty.bits() | ty.extend(part));
                }
                Action::Unpack => {
                    let ty = piece(results.len());
                    for (&result, at) in results.iter().zip(0..) {
                        thread.registers[result] = ty.extend(a >> (at * ty.bits()));
                    }
                }
                Action::Shuffle(_) | Action::Barrier | Action::Return => return Ok(()),
                Action::Branch => {
                    thread.next = a as usize;
                    continue;
                }
                _ => self.access(instruction, values, thread).ok_or_else(|| {
                    format!("`{}` is misaligned or out of bounds, at {a:#x}", instruction.text)
                })?,
            }
            thread.next += 1;
        }
    }

    fn access(&mut self, it: &Instruction, values: [u64; 5], thread: &mut Thread) -> Option<()> {
        let (space, count) = match it.action {
            Action::Load(space) => (space, it.results.len()),
            Action::Store(space) => (space, it.operands.len() - 1),
            _ => (Space::Global, 1),
        };
        let (address, width) = (values[0], it.ty.bits() as usize / 8);
        let (bytes, reads_only) = (width * count, matches!(it.action, Action::Load(_)));
        let constant = |all: &[u8], first: u64| {
            let found = all.get(first as usize..)?.get(..bytes).filter(|_| reads_only)?;
            Some(found.as_ptr().cast_mut())
        };
        let first = match space {
            _ if !address.is_multiple_of(bytes as u64) => return None,
            Space::Parameter => constant(self.parameters, address)?,
            Space::Shared => {
                self.shared.get_mut(address as usize..)?.get_mut(..bytes)?.as_mut_ptr()
            }
            Space::Global if address >= GLOBALS => constant(self.globals, address - GLOBALS)?,
            Space::Global => (self.memory)(address, bytes as u64, !reads_only)?,
        };
        for (at, &result) in it.results.iter().enumerate() {
            let mut bytes = [0; 8];
            // SAFETY: all the elements' bytes were found above.
            unsafe { first.add(at * width).copy_to(bytes.as_mut_ptr(), width) };
            thread.registers[result] = it.ty.extend(u64::from_le_bytes(bytes));
        }
        let old = it.results.first().map_or(0, |&result| thread.registers[result]);
        let written = match (&it.action, it.ty) {
            (Action::Store(_), _) => &values[1..=count],
            (Action::AtomicAdd, Type::Float(_)) => {
                &[from_float(it.ty, to_float(it.ty, old) + to_float(it.ty, values[1]))]
            }
            (Action::AtomicAdd, _) => &[old.wrapping_add(values[1])],
            (&Action::AtomicExtreme(wins), ty)
                if to_integer(ty, values[1]).cmp(&to_integer(ty, old)) == wins =>
            {
                &values[1..2]
            }
            (Action::CompareAndSwap, ty) if old == ty.extend(values[1]) => &values[2..3],
            _ => &[],
        };
        for (at, value) in written.iter().enumerate() {
            // SAFETY: as above, and constants are found only for loads.
            unsafe { first.add(at * width).copy_from(value.to_le_bytes().as_ptr(), width) };
        }
        Some(())
    }
}
