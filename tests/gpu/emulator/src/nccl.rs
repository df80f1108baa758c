//! NCCL. Between processes it goes through files.
//!
//! A collective is a letter from each rank to each. The n-th letter of a kind from one rank to
//! another meets the n-th that is expected there. Where NCCL would hang or overrun, because the two
//! differ in size or one is missing from its group, the group fails.

use crate::driver::{State, context};
use crate::order::{Task, Use};
use crate::{PATIENCE, require};
use std::collections::HashMap;
use std::ffi::c_char;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

/// `ncclUint8`.
const BYTES: u32 = 1;
const REMOTE_ERROR: u32 = 6;

#[repr(C)]
#[derive(Clone, Copy)]
struct Id([u64; 16]);

#[derive(Default)]
pub struct Nccl {
    ids: u64,
    comms: Vec<Comm>,
    /// `None` outside a group.
    group: Option<Vec<Call>>,
    /// The letters so far, by their kind and way, and whether they were sent.
    counts: HashMap<(String, bool), u64>,
    /// The letters between ranks of this process.
    local: HashMap<PathBuf, Vec<u8>>,
}

#[derive(Clone, Default)]
struct Comm {
    /// The same for all its ranks.
    name: String,
    /// Of the processes that have the ranks, whether there is just this one.
    is_local: bool,
    ranks: i32,
    rank: i32,
    context: usize,
    splits: u64,
}

/// One rank's call in a group.
struct Call {
    sent: Vec<Letter>,
    expected: Vec<Letter>,
    work: Work,
}

enum Work {
    /// Each letter that is sent has the bytes at `from`. Those that come lie in order at `to`.
    Move { task: Task, from: u64, to: u64, bytes: usize },
    /// Each letter has a rank's colour and key.
    Split { parent: usize, child: usize, seat: [i32; 2] },
}

struct Letter {
    file: PathBuf,
    is_local: bool,
}

impl Letter {
    /// Until it is there, or is gone.
    fn wait(&self, nccl: &Nccl, exists: bool) -> Result<(), String> {
        let since = Instant::now();
        let is_there =
            || if self.is_local { nccl.local.contains_key(&self.file) } else { self.file.exists() };
        while is_there() != exists {
            if self.is_local || since.elapsed() > PATIENCE {
                _ = fs::remove_file(&self.file);
                return Err(format!("{} has no match", self.file.display()));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    /// It starts with its length, as it has no bytes if nothing is computed.
    fn write(&self, nccl: &mut Nccl, len: usize, bytes: &[u8]) -> Result<(), String> {
        let (draft, text) =
            (self.file.with_extension("draft"), [&len.to_ne_bytes(), bytes].concat());
        if self.is_local {
            nccl.local.insert(self.file.clone(), text);
            return Ok(());
        }
        fs::write(&draft, text)
            .and_then(|()| fs::rename(draft, &self.file))
            .map_err(|why| why.to_string())
    }

    fn take(&self, nccl: &mut Nccl, len: usize) -> Result<Vec<u8>, String> {
        self.wait(nccl, true)?;
        let read = || fs::read(&self.file).and_then(|it| fs::remove_file(&self.file).map(|()| it));
        let text =
            nccl.local.remove(&self.file).map_or_else(read, Ok).map_err(|why| why.to_string())?;
        let bytes = text.strip_prefix(&len.to_ne_bytes());
        Ok(bytes.ok_or("two ranks differ in the size of a message")?.to_vec())
    }
}

impl Nccl {
    /// `peers` are those that it sends to, and those that it expects to hear from.
    fn post(
        &mut self,
        (comm, kind): (usize, &str),
        peers: [&[i32]; 2],
        work: Work,
    ) -> Result<(), String> {
        let Comm { name, is_local, ranks, rank, context: own, .. } = &self.comms[comm];
        require(
            peers.concat().iter().all(|peer| (0..*ranks).contains(peer)),
            "there is no such rank",
        )?;
        require(*ranks > 0 && *own == context(), "the communicator is gone, or is another GPU's")?;
        let mut letter = |peer: &i32, sends: bool| {
            let (from, to) = if sends { (rank, peer) } else { (peer, rank) };
            let way = format!("nccl-{name}-{kind}-{from}-to-{to}");
            let count =
                self.counts.entry((way.clone(), sends)).and_modify(|it| *it += 1).or_default();
            Letter { file: env::temp_dir().join(format!("{way}-{count}")), is_local: *is_local }
        };
        let sent = peers[0].iter().map(|peer| letter(peer, true)).collect();
        let expected = peers[1].iter().map(|peer| letter(peer, false)).collect();
        let group = self.group.as_mut().ok_or("outside a group it would block")?;
        group.push(Call { sent, expected, work });
        Ok(())
    }

    /// Whether transfers wait for a network or a GPU that has failed, and haven't been aborted.
    pub fn is_stuck(&self) -> bool {
        let has_begun = self.counts.keys().any(|(way, _)| !way.contains("split"));
        let is_broken = crate::fails("network") || crate::fails("cuStreamQuery");
        is_broken && has_begun && self.comms.iter().any(|it| it.ranks > 0)
    }

    fn all_ranks(&self, comm: usize) -> Vec<i32> {
        (0..self.comms[comm].ranks).collect()
    }

    fn note(&self, comm: usize, details: &str) {
        let Comm { name, rank, context, .. } = &self.comms[comm];
        crate::note(format_args!("  {name} gpu {} rank {rank} {details}", context - 1));
    }
}

impl Call {
    fn send(&self, state: &mut State) -> Result<(), String> {
        self.sent.iter().try_for_each(|letter| match self.work {
            Work::Move { ref task, from, bytes, .. } => {
                let sent = state.bytes(task, Use::Read, from, bytes)?.to_vec();
                letter.write(&mut state.nccl, bytes, &sent)
            }
            Work::Split { seat, .. } => {
                letter.write(&mut state.nccl, 8, &seat.map(i32::to_ne_bytes).concat())
            }
        })
    }

    fn receive(&self, state: &mut State) -> Result<(), String> {
        let mut take = |len| {
            self.expected
                .iter()
                .map(|it| it.take(&mut state.nccl, len))
                .collect::<Result<Vec<_>, _>>()
        };
        match self.work {
            Work::Move { .. } if self.expected.is_empty() => {}
            Work::Move { ref task, to, bytes, .. } => {
                let all = take(bytes)?.concat();
                state.write(task, to, bytes * self.expected.len(), &all)?;
            }
            Work::Split { parent, child, seat: [colour, key] } => {
                let number = |seat: &[u8], nth: usize| i32::from_ne_bytes(seat.as_chunks().0[nth]);
                let seats = take(8)?.into_iter().zip(0..);
                let alike = seats.filter(|(seat, _)| number(seat, 0) == colour);
                let keys: Vec<_> = alike.map(|(seat, rank)| (number(&seat, 1), rank)).collect();
                let old = &mut state.nccl.comms[parent];
                old.splits += 1;
                state.nccl.comms[child] = Comm {
                    name: format!("{}-{}-{colour}", old.name, old.splits),
                    ranks: keys.len() as i32,
                    rank: keys.iter().filter(|&&other| other < (key, old.rank)).count() as i32,
                    splits: 0,
                    ..*old
                };
            }
        }
        Ok(())
    }
}

fn moving(
    state: &mut State,
    [from, to]: [u64; 2],
    (bytes, ty): (usize, u32),
    stream: usize,
) -> Result<Work, String> {
    require(ty == BYTES && bytes > 0, "it moves only bytes, and at least one")?;
    Ok(Work::Move { task: state.order.queue(stream)?, from, to, bytes })
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(_: i32) -> *const c_char {
    c"the emulator refuses it".as_ptr()
}

exports! {
    fn ncclGetUniqueId(state, id: &mut Id) {
        state.nccl.ids += 1;
        id.0[..2].copy_from_slice(&[std::process::id().into(), state.nccl.ids]);
    }
    fn ncclCommInitRank(state, comm: &mut usize, ranks: i32, id: Id, rank: i32) {
        let (Nccl { comms, group, .. }, name) = (&mut state.nccl, format!("c{}-{}", id.0[0], id.0[1]));
        let is_taken = |it: &Comm| it.name == name && (it.rank == rank || it.context == context());
        require(group.is_some() && !comms.iter().any(is_taken), "two ranks share a GPU or a number")?;
        *comm = comms.len();
        comms.push(Comm { name: name.clone(), ranks, rank, context: context(), ..Comm::default() });
        let here: Vec<_> = comms.iter_mut().filter(|it| it.name == name).collect();
        let is_local = here.len() == ranks as usize;
        here.into_iter().for_each(|it| it.is_local = is_local);
    }
    fn ncclCommSplit(state, parent: usize, colour: i32, key: i32, comm: &mut usize, settings: usize) {
        require(colour >= 0 && settings == 0, "it takes a colour, and no settings")?;
        let (child, nccl) = (state.nccl.comms.len(), &mut state.nccl);
        nccl.comms.push(Comm::default());
        *comm = child;
        let all = nccl.all_ranks(parent);
        nccl.post((parent, "split"), [&all, &all], Work::Split { parent, child, seat: [colour, key] })?
    }
    fn ncclCommAbort(state, comm: usize) {
        require(std::mem::take(&mut state.nccl.comms[comm].ranks) > 0, "the communicator is gone")?
    }
    fn ncclCommGetAsyncError(state, comm: usize, status: &mut u32) {
        require(state.nccl.comms[comm].ranks > 0, "the communicator is gone")?;
        *status = if crate::fails("network") { REMOTE_ERROR } else { 0 };
    }
    fn ncclSend(state, from: u64, count: usize, ty: u32, peer: i32, comm: usize, stream: usize) {
        let work = moving(state, [from, 0], (count, ty), stream)?;
        state.nccl.note(comm, &format!("peer {peer} bytes {count}"));
        state.nccl.post((comm, "send"), [&[peer], &[]], work)?
    }
    fn ncclRecv(state, to: u64, count: usize, ty: u32, peer: i32, comm: usize, stream: usize) {
        let work = moving(state, [0, to], (count, ty), stream)?;
        state.nccl.note(comm, &format!("peer {peer} bytes {count}"));
        state.nccl.post((comm, "send"), [&[], &[peer]], work)?
    }
    fn ncclAllGather(state, from: u64, to: u64, count: usize, ty: u32, comm: usize, stream: usize) {
        let (work, all) = (moving(state, [from, to], (count, ty), stream)?, state.nccl.all_ranks(comm));
        state.nccl.note(comm, &format!("of {} bytes {count}", all.len()));
        state.nccl.post((comm, "gather"), [&all, &all], work)?
    }
    fn ncclGroupStart(state) { require(state.nccl.group.replace(Vec::new()).is_none(), "a group is open")? }
    fn ncclGroupEnd(state) {
        let group = state.nccl.group.take().ok_or("no group is open")?;
        group.iter().try_for_each(|call| call.send(state))?;
        group.iter().try_for_each(|call| call.receive(state))?;
        group.iter().flat_map(|call| &call.sent).try_for_each(|letter| letter.wait(&state.nccl, false))?;
    }
}
