//! The processes of a job, and how they agree on what happens.
//!
//! Whatever ranks do together starts with a rendezvous, which is the same collective whatever it is
//! about. So a rank that has failed, or has gone another way, meets the others in whichever
//! rendezvous is their next, and all of them get one error instead of waiting for ever.

use crate::memory::Pool;
use crate::place::Place;
use crate::transport::Transport;
use crate::{Error, ErrorKind, Result, lock};
use axloom_core::Executable;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

/// What joins the ranks. From `all_reduce_max` on, each method is a collective.
pub(crate) trait Peers: Send + Sync {
    fn rank(&self) -> usize;

    fn count(&self) -> usize;

    /// The name of a rank's host.
    fn host(&self, rank: usize) -> &str;

    /// Answers the ranks that have asked whether this one is waiting. If it has been waiting for its
    /// GPU since some time, this also looks for a rank that doesn't answer.
    #[cfg(any(feature = "cuda", feature = "mpi"))]
    fn look_out(&self, since: Option<std::time::Instant>);

    /// Ends every process of the job.
    #[cfg(feature = "cuda")]
    fn abort(&self);

    /// Replaces each value by its greatest over all ranks.
    fn all_reduce_max(&self, values: &mut [u64]);

    /// Gives every rank the bytes of one.
    fn broadcast(&self, from: usize, bytes: Vec<u8>) -> Vec<u8>;

    /// Sends each rank its stretch of one buffer, and receives a stretch of another from each.
    fn all_to_all(&self, sent: (&[u8], &[usize]), received: (&mut [u8], &[usize]));

    /// The number of ranks that run on the same cores as this one, which is among them.
    fn rivals(&self) -> usize;

    /// The same ranks, with messages that never match these ones'.
    fn duplicate(&self) -> Ranks;

    /// For a new mesh, whose device here has so many threads.
    fn transport(&self, ranks: &Ranks, pool: Pool, threads: usize) -> Result<Arc<dyn Transport>>;
}

/// The processes that share a mesh. The default is this process alone.
///
/// Every rank must call the same methods in the same order, and gets the same outcome.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<RanksState>>);

struct RanksState {
    peers: Box<dyn Peers>,
    /// How the last rendezvous ended. It is locked during a rendezvous.
    verdict: Mutex<Result<()>>,
}

/// The same on all ranks that run the same binary.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Ranks {
    #[cfg(feature = "mpi")]
    pub(crate) fn of(peers: impl Peers + 'static) -> Ranks {
        Ranks(Some(Arc::new(RanksState { peers: Box::new(peers), verdict: Mutex::new(Ok(())) })))
    }

    /// `None` for this process alone.
    pub(crate) fn peers(&self) -> Option<&dyn Peers> {
        self.0.as_ref().map(|shared| &*shared.peers)
    }

    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |shared| shared.peers.rank())
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |shared| shared.peers.count())
    }

    /// Replaces each value by its greatest over all ranks.
    pub(crate) fn all_reduce_max(&self, values: &mut [u64]) {
        self.peers().inspect(|peers| peers.all_reduce_max(values));
    }

    /// Each buffer comes with the length of its stretch for each rank, on which the ranks agree.
    /// It starts with no rendezvous, so no rank may fail between the last rendezvous and it.
    pub fn all_to_all(&self, sent: (&[u8], &[usize]), received: (&mut [u8], &[usize])) {
        match self.peers() {
            Some(peers) => peers.all_to_all(sent, received),
            None => received.0.copy_from_slice(sent.0),
        }
    }

    /// Ends the job, or this process if it is alone, for an error that would else hang it.
    #[cfg(feature = "cuda")]
    pub(crate) fn abort(&self, why: &Error) {
        match self.peers() {
            Some(peers) => {
                eprintln!("error: on rank {}: {why}{}", peers.rank(), hosts(peers, &[peers.rank()]))
            }
            None => eprintln!("error: {why}"),
        }
        self.peers().inspect(|peers| peers.abort());
        // SAFETY: it only ends the process. `exit` would run the driver's handlers, which may hang too.
        unsafe { libc::_exit(1) }
    }

    /// Fails on all ranks if it has on one, or if they differ in what they are `doing`.
    pub fn agree<T>(&self, doing: &str, outcome: Result<T>) -> Result<T> {
        if let Some(RanksState { peers, verdict }) = self.0.as_deref() {
            let _here = Place::new(true, || format!("while {doing}")).enter();
            let mut verdict = lock(verdict);
            *verdict = rendezvous(&**peers, doing, outcome.as_ref().err());
            verdict.clone()?;
        }
        outcome
    }

    /// As [`Ranks::agree`], for work that had meetings of its own, any of which may have failed.
    pub fn conclude<T>(&self, doing: &str, outcome: Result<T>) -> Result<T> {
        let shared = self.0.as_ref().and_then(|shared| lock(&shared.verdict).clone().err());
        let errors = outcome.as_ref().err().zip(shared);
        let is_known = errors.is_some_and(|(own, shared)| own.message.contains(&shared.message));
        if is_known { outcome } else { self.agree(doing, outcome) }
    }

    /// Has rank 0 do some work, and gives all ranks its product.
    pub fn from_first(
        &self,
        doing: &str,
        work: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let bytes = self.agree(doing, if self.rank() == 0 { work() } else { Ok(Vec::new()) })?;
        Ok(match &self.0 {
            Some(shared) => shared.peers.broadcast(0, bytes),
            None => bytes,
        })
    }

    /// Has rank 0 compile what all ranks ask for. They compare both texts from `describe`, of
    /// which a message shows the first.
    pub fn compile(
        &self,
        describe: impl FnOnce() -> (String, String),
        compile: impl FnOnce() -> Result<Executable>,
    ) -> Result<Executable> {
        if self.count() == 1 {
            return compile();
        }
        let (request, rest) = describe();
        let doing = format!("compiling {request} (program {:016x})", fingerprint(rest));
        self.agree(&doing, Ok(()))?;
        let bytes = self.from_first(&doing, || Ok(compile()?.to_bytes()))?;
        Executable::from_bytes(&bytes).map_err(Error::executable)
    }
}

/// A line for the end of a message about some ranks.
fn hosts(peers: &dyn Peers, ranks: &[usize]) -> String {
    let hosts =
        ranks.iter().map(|&rank| format!("rank {rank} is on the host {}", peers.host(rank)));
    format!("\n  {}", Vec::from_iter(hosts).join(", and "))
}

fn rendezvous(peers: &dyn Peers, doing: &str, failure: Option<&Error>) -> Result<()> {
    let (topic, count) = (fingerprint(doing), peers.count());
    let vote = |yes: bool| if yes { (count - peers.rank()) as u64 } else { 0 };
    let lowest = |votes: u64| count - votes as usize;
    let mut votes = [vote(failure.is_some()), vote(failure.is_none()), topic, !topic];
    peers.all_reduce_max(&mut votes);
    let [failing, sound, greatest, least] = votes;
    let text_of = |rank, text: &str| {
        String::from_utf8_lossy(&peers.broadcast(rank, text.into())).into_owned()
    };
    if failing > 0 {
        let rank = lowest(failing);
        let kind = peers.broadcast(rank, vec![failure.map_or(0, |error| error.kind as u8)])[0];
        let mut message = text_of(rank, failure.map_or("", |error| &error.message));
        if sound > 0 && rank > 0 {
            message = format!("on rank {rank}: {message}");
        }
        if sound > 0 && (rank > 0 || (0..count).any(|it| peers.host(it) != peers.host(0))) {
            message = message.trim_end().to_owned() + &hosts(peers, &[rank]);
        }
        return Err(Error::new(ErrorKind::ALL[usize::from(kind)], message));
    }
    if greatest == !least {
        return Ok(());
    }
    let first = text_of(0, doing);
    let mut votes = [vote(first != doing)];
    peers.all_reduce_max(&mut votes);
    let rank = if votes[0] > 0 { lowest(votes[0]) } else { count - 1 };
    let other = text_of(rank, doing);
    Err(Error::argument(match votes[0] {
        0 => "the ranks run different builds of axloom".to_owned(),
        _ => format!(
            "the ranks disagree: rank 0 is {first}, but rank {rank} is {other}{}",
            hosts(peers, &[0, rank])
        ),
    }))
}
