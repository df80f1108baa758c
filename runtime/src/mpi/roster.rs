//! Finds out whom a long wait is for, says so, and ends the job at a timeout.
//!
//! A collective doesn't tell who is missing, and a peer may itself be waiting for another. So a rank
//! that has waited long calls the roll. Every rank that is waiting too answers, and the others are
//! busy, stopped or cut off. Lower ranks call first, and whoever hears one leaves the word to it.

use super::comm::{Comm, Native, abort_job};
use crate::place::Place;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A wait is first reported after this time, and then whenever it has doubled.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
/// How often a waiting rank listens for a call.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// How long a rank has to answer.
const ANSWER: Duration = Duration::from_secs(1);
/// A message names at most so many ranks.
const MOST_NAMES: usize = 4;
/// Linux allows a host's name 64 bytes.
const HOST_WORDS: usize = 8;
/// MPI has tags up to twice this. A call's is even, and its answer's is the next.
const ROLLS: c_int = 1 << 14;

/// A rank that is done may wait for any time, as the others may have work of their own.
pub(super) static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub(super) enum Wait {
    /// For some of these ranks, or for any if there are none.
    Ranks(BTreeSet<usize>),
    /// For a GPU, which may just have much to do.
    Gpu,
}

pub(super) struct Roster {
    comm: Comm,
    pub hosts: Vec<String>,
    timeout: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listened: Option<Instant>,
    /// When this rank or a lower one last called the roll.
    called: Option<Instant>,
    rolls: c_int,
    roll: Option<Roll>,
}

struct Roll {
    /// The start of the wait that it is for.
    since: Instant,
    called: Instant,
    silent: BTreeSet<usize>,
}

pub(super) fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim_end().to_owned()
}

/// How much later than rank 0 a rank speaks up.
pub(super) fn deference(rank: usize) -> Duration {
    Duration::from_millis(250) * rank.min(3 + rank.max(1).ilog2() as usize) as u32
}

pub(super) fn tell(line: &str) {
    // One write keeps the lines of several ranks apart.
    _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

impl Roster {
    /// All ranks make it together, and take the timeout of rank 0.
    pub fn new(comm: Comm, timeout: Option<Duration>) -> Roster {
        let mut name = host_name().into_bytes();
        name.resize(8 * HOST_WORDS, 0);
        let mut own = Vec::from_iter(name.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        own.push(timeout.map_or(0, |it| it.as_nanos().try_into().unwrap_or(u64::MAX)));
        let all = comm.trade(Native::AllGather, &own);
        let host = |words: &[u64]| {
            let bytes = Vec::from_iter(words[..HOST_WORDS].iter().flat_map(|it| it.to_ne_bytes()));
            String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
        };
        let timeout = (all[HOST_WORDS] > 0).then(|| Duration::from_nanos(all[HOST_WORDS]));
        let hosts = all.chunks(own.len()).map(host).collect();
        Roster { comm, hosts, timeout, state: Mutex::default() }
    }

    /// Answers the calls that have come.
    pub fn answer(&self) {
        self.listen(&mut crate::lock(&self.state));
    }

    fn listen(&self, state: &mut State) {
        state.listened = Some(Instant::now());
        while let Some(envelope) = self.comm.probe(None) {
            self.comm.take(&envelope);
            if envelope.tag % 2 == 0 {
                self.comm.signal(envelope.peer, envelope.tag + 1);
                state.called =
                    if envelope.peer < self.comm.rank { state.listened } else { state.called };
            } else if let Some(roll) =
                state.roll.as_mut().filter(|_| envelope.tag / 2 == state.rolls)
            {
                roll.silent.remove(&envelope.peer);
            }
        }
    }

    /// Called often during a wait that began at `since`.
    pub fn keep_watch(&self, since: Instant, wait: impl FnOnce() -> Wait) {
        let waited = since.elapsed();
        if waited < BETWEEN_LOOKS {
            return;
        }
        let state = &mut *crate::lock(&self.state);
        if state.listened.is_some_and(|it| it.elapsed() < BETWEEN_LOOKS) {
            return;
        }
        self.listen(state);
        let timeout = self.timeout.filter(|&timeout| waited >= timeout);
        if let Some(roll) =
            state.roll.take_if(|it| it.since == since && it.called.elapsed() > ANSWER)
        {
            return self.report(waited, wait(), &roll.silent, timeout);
        }
        let first =
            self.timeout.map_or(PATIENCE, |it| it.min(PATIENCE)) + deference(self.comm.rank);
        let pause = if timeout.is_some() { 3 * ANSWER } else { waited / 2 };
        let is_due = waited >= first && state.called.is_none_or(|it| it.elapsed() > pause);
        if is_due && !IS_EXITING.load(Relaxed) {
            let silent =
                BTreeSet::from_iter((0..self.comm.size).filter(|&it| it != self.comm.rank));
            (state.rolls, state.called) = ((state.rolls + 1) % ROLLS, Some(Instant::now()));
            silent.iter().for_each(|&peer| self.comm.signal(peer, 2 * state.rolls));
            state.roll = Some(Roll { since, called: Instant::now(), silent });
        }
    }

    fn report(
        &self,
        waited: Duration,
        wait: Wait,
        silent: &BTreeSet<usize>,
        timeout: Option<Duration>,
    ) {
        let rank = self.comm.rank;
        let whom = match wait {
            Wait::Gpu if silent.is_empty() => return,
            Wait::Ranks(mut awaited) if !awaited.is_empty() => {
                awaited.remove(&rank);
                if awaited.is_disjoint(silent) { awaited } else { &awaited & silent }
            }
            _ => silent.clone(),
        };
        let place = Place::current().0.map(|words| format!(", {words}")).unwrap_or_default();
        let (own, seconds) = (self.names(&[rank].into()), waited.as_secs());
        let mut text = format!("{own} has waited {seconds} s for {}{place}", self.names(&whom));
        if !silent.is_empty() {
            text += &format!("\n  busy, stopped or cut off: {}", self.names(silent));
        }
        let Some(timeout) = timeout else { return tell(&format!("note: {text}")) };
        tell(&format!(
            "error: {text}\n  the timeout is {} s, so the job ends",
            timeout.as_secs_f64()
        ));
        if silent.iter().any(|&other| self.hosts[other] != self.hosts[rank]) {
            super::mpirun::end_if_it_lingers();
        }
        abort_job();
    }

    fn names(&self, ranks: &BTreeSet<usize>) -> String {
        let name = |&rank: &usize| format!("rank {rank} on {}", self.hosts[rank]);
        let names = Vec::from_iter(ranks.iter().take(MOST_NAMES).map(name)).join(", ");
        match ranks.len() {
            0 => "the other ranks".to_owned(),
            1..=MOST_NAMES => names,
            count => format!("{names} and {} more", count - MOST_NAMES),
        }
    }
}
