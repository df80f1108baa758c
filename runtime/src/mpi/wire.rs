//! The messages of one mesh, counted so that a failed call leaves none behind.
//!
//! All ranks start their transfers in the same order, so messages match by their order alone.

use super::comm::{Comm, Native, Request};
use crate::transport::{Clock, Halt};
use axloom_core::{MeshAxes, MeshShape};
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::time::{Duration, Instant};

const DATA: c_int = 0;
/// Says at which step its sender failed.
const NOTICE: c_int = 1;
/// Longer transfers go as several messages.
const MESSAGE_BYTES: usize = 64 << 20;
/// How often a rank looks for notices.
const LOOK: Duration = Duration::from_millis(10);

/// Names the transfers that are waited for together.
pub(super) type Ticket = u64;

struct Transfer {
    ticket: Ticket,
    request: Request,
    is_receive: bool,
    with: Partner,
}

enum Partner {
    Rank(usize),
    /// A position in [`Wire::groups`].
    Group(usize),
}

/// The ranks that differ from this one along some mesh axes alone.
struct Group {
    axes: MeshAxes,
    members: Vec<usize>,
    comm: Comm,
    collectives: u64,
}

pub(super) struct Wire {
    pub comm: Comm,
    /// All ranks make theirs in the same order.
    groups: Vec<Group>,
    transfers: Vec<Transfer>,
    tickets: Ticket,
    /// For each rank, the messages that were sent to it.
    sent: Vec<u64>,
    /// The messages that were received, or that a receive is waiting for.
    received: u64,
    /// The latest collective: its group, its number there, whether it gathers, and its bytes.
    latest: [u64; 4],
    failed_at: Clock,
    looked: Instant,
    /// It stays in place while it is sent.
    notice: Box<[u8; 8]>,
}

impl Wire {
    pub fn new(comm: Comm) -> Wire {
        Wire {
            sent: vec![0; comm.size],
            comm,
            groups: Vec::new(),
            transfers: Vec::new(),
            tickets: 0,
            received: 0,
            latest: [0; 4],
            failed_at: Clock::MAX,
            looked: Instant::now(),
            notice: Box::default(),
        }
    }

    pub fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        self.tickets
    }

    /// The number of the group along some axes. All ranks ask at once.
    pub fn group(&mut self, mesh: &MeshShape, axes: &MeshAxes) -> usize {
        self.groups.iter().position(|group| group.axes == *axes).unwrap_or_else(|| {
            let rank = self.comm.rank;
            let members: Vec<_> =
                (0..mesh.extent(axes)).map(|along| mesh.moved(rank, axes, along)).collect();
            let comm = self.comm.split(members[0], mesh.rank_along(rank, axes));
            self.groups.push(Group { axes: axes.clone(), members, comm, collectives: 0 });
            self.groups.len() - 1
        })
    }

    /// # Safety
    /// The bytes must stay as they are until the ticket is waited for, or the wire recovers.
    pub unsafe fn send(&mut self, ticket: Ticket, peer: usize, from: *const u8, bytes: usize) {
        for (done, bytes) in messages(bytes) {
            // SAFETY: as the caller says.
            let request = unsafe { self.comm.send(peer, DATA, from.add(done), bytes) };
            self.transfers.push(Transfer {
                ticket,
                request,
                is_receive: false,
                with: Partner::Rank(peer),
            });
            self.sent[peer] += 1;
        }
    }

    /// # Safety
    /// Nothing else may touch the bytes until the ticket is waited for, or the wire recovers.
    pub unsafe fn receive(&mut self, ticket: Ticket, peer: usize, to: *mut u8, bytes: usize) {
        for (done, bytes) in messages(bytes) {
            // SAFETY: as the caller says.
            let request = unsafe { self.comm.receive(peer, DATA, to.add(done), bytes) };
            self.transfers.push(Transfer {
                ticket,
                request,
                is_receive: true,
                with: Partner::Rank(peer),
            });
            self.received += 1;
        }
    }

    /// Runs a collective to its end, so no rank is ever more than one ahead of its group.
    ///
    /// # Safety
    /// As for [`Comm::start`], and after an interruption until the wire recovers.
    pub unsafe fn collective(
        &mut self,
        (group, kind): (usize, Native),
        (from, to): (*const u8, *mut u8),
        bytes: usize,
        now: Clock,
    ) -> Result<(), Halt> {
        let ticket = self.ticket();
        let Group { comm, collectives, .. } = &mut self.groups[group];
        *collectives += 1;
        self.latest =
            [group as u64, *collectives, (kind == Native::AllGather).into(), bytes as u64];
        // SAFETY: as the caller says.
        let request = unsafe { comm.start(kind, from, to, bytes) };
        self.transfers.push(Transfer {
            ticket,
            request,
            is_receive: false,
            with: Partner::Group(group),
        });
        self.wait(ticket, now)
    }

    /// Returns once the ticket's transfers are complete, or a rank has failed by step `now`.
    pub fn wait(&mut self, ticket: Ticket, now: Clock) -> Result<(), Halt> {
        let mut since = None;
        loop {
            let mut is_done = true;
            self.transfers.retain_mut(|transfer| {
                let is_due = is_done && transfer.ticket == ticket;
                is_done &= !is_due || transfer.request.is_complete();
                !(is_due && is_done)
            });
            if is_done {
                return Ok(());
            }
            if self.failed_at() <= now {
                return Err(Halt::Interrupted);
            }
            let Wire { comm, groups, transfers, .. } = self;
            comm.keep_watch(*since.get_or_insert_with(Instant::now), || {
                transfers.retain_mut(|transfer| !transfer.request.is_complete());
                let due = transfers.iter().filter(|transfer| transfer.ticket == ticket);
                let ranks = due.flat_map(|transfer| match transfer.with {
                    Partner::Rank(rank) => vec![rank],
                    Partner::Group(group) => groups[group].members.clone(),
                });
                ranks.collect()
            });
            std::thread::yield_now();
        }
    }

    /// MPI moves messages only while it is called.
    pub fn advance(&mut self) {
        self.transfers.retain_mut(|transfer| !transfer.request.is_complete());
    }

    pub fn failed_at(&mut self) -> Clock {
        if self.looked.elapsed() > LOOK {
            self.looked = Instant::now();
            while let Some(envelope) = self.comm.probe(Some(NOTICE)) {
                let notice = self.comm.take(&envelope).try_into().expect("a notice is a clock");
                self.failed_at = self.failed_at.min(Clock::from_ne_bytes(notice));
                self.received += 1;
            }
        }
        self.failed_at
    }

    /// A rank does it at most once in a call.
    pub fn interrupt(&mut self, at: Clock) {
        if self.failed_at() <= at {
            return;
        }
        (self.failed_at, *self.notice) = (at, at.to_ne_bytes());
        let ticket = self.ticket();
        for peer in (0..self.comm.size).filter(|&peer| peer != self.comm.rank) {
            // SAFETY: the notice stays until the wire has recovered.
            let request = unsafe { self.comm.send(peer, NOTICE, self.notice.as_ptr(), 8) };
            self.transfers.push(Transfer {
                ticket,
                request,
                is_receive: false,
                with: Partner::Rank(peer),
            });
            self.sent[peer] += 1;
        }
    }

    /// Ends all transfers of a failed call. All ranks do it, once all have stopped.
    pub fn recover(&mut self) {
        let mut requests = Vec::new();
        // The latest first, lest a message match a receive that was meant for a later one.
        for Transfer { request, is_receive, .. } in self.transfers.drain(..).rev() {
            match is_receive {
                true => self.received -= u64::from(request.cancel()),
                false => requests.push(request),
            }
        }
        // Sends and collectives can't be taken back, so they are matched.
        let sent_here: u64 = self.comm.trade(Native::AllToAll, &self.sent).iter().sum();
        let latest = self.comm.trade(Native::AllGather, &self.latest);
        let mut fillers = Vec::new();
        for (number, group) in self.groups.iter_mut().enumerate() {
            let mut theirs = group.members.iter().map(|&member| latest.as_chunks().0[member]);
            let missed = theirs.find(|it| it[0] == number as u64 && it[1] > group.collectives);
            let Some([_, _, gathers, bytes]) = missed else { continue };
            let kind = if gathers == 1 { Native::AllGather } else { Native::AllToAll };
            let [from, mut to] = [(); 2].map(|()| vec![0; bytes as usize * group.comm.size]);
            // SAFETY: both are long enough for either kind, and outlive the wait below.
            let request =
                unsafe { group.comm.start(kind, from.as_ptr(), to.as_mut_ptr(), bytes as usize) };
            group.collectives += 1;
            requests.push(request);
            fillers.push((from, to));
        }
        let since = Instant::now();
        while self.received < sent_here {
            self.comm.keep_watch(since, BTreeSet::new);
            match self.comm.probe(None) {
                Some(envelope) => {
                    self.comm.take(&envelope);
                    self.received += 1;
                }
                None => std::thread::yield_now(),
            }
        }
        requests.into_iter().for_each(|request| self.comm.wait(request));
        self.failed_at = Clock::MAX;
    }
}

/// The start and the length of each message of a transfer.
fn messages(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(MESSAGE_BYTES).map(move |done| (done, MESSAGE_BYTES.min(bytes - done)))
}
