//! Moves an array between its devices' blocks and its file, a window at a time.
//!
//! A process that has every block goes through the whole file once. A rank whose block lies in long
//! stretches goes through those. Otherwise each rank takes a share of the file's windows, and the
//! ranks exchange their pieces, as in the two-phase I/O of MPI's libraries.

use crate::header::Header;
use crate::region::{Region, copy};
use crate::windows::Windows;
use axloom_runtime::{ArrayType, Mesh, Ranks};
use std::ops::Range;

/// For stretches shorter than this, the system calls cost more than an exchange.
const LONG_STRETCH_BYTES: u64 = 64 << 10;

/// Fills a buffer with the elements of a window, or stores them.
pub type Access<'a, E> = &'a mut dyn FnMut(&Region, &mut [u8]) -> Result<(), E>;

pub struct Transfer<'a> {
    header: &'a Header,
    /// The bytes of an element in memory.
    width: usize,
    /// The part of the array whose windows are visited.
    span: Vec<Range<u64>>,
    exchange: Option<Exchange<'a>>,
}

struct Exchange<'a> {
    ranks: &'a Ranks,
    /// Each rank's block, and whether it is the first that holds those elements.
    blocks: Vec<(Region, bool)>,
}

impl<'a> Transfer<'a> {
    /// Goes through the whole file, in order.
    pub fn whole(header: &'a Header, width: usize) -> Transfer<'a> {
        let span = header.shape.iter().map(|&size| 0..size).collect();
        Transfer { header, width, span, exchange: None }
    }

    /// All ranks choose alike.
    pub fn of(header: &'a Header, mesh: &'a Mesh, ty: &ArrayType) -> Transfer<'a> {
        let mut transfer = Transfer::whole(header, ty.dtype.bytes());
        let (ranks, block) = (mesh.ranks(), |device| ty.block(mesh.shape(), device));
        if ranks.count() == 1 {
            return transfer;
        }
        let first = block(0);
        let stretches = Windows::new(header, &first.ranges, header.element.bytes);
        let is_long = stretches.longest() * header.element.bytes as u64 >= LONG_STRETCH_BYTES;
        if is_long || stretches.count() <= 1 {
            transfer.span = block(ranks.rank()).ranges.into_vec();
        } else {
            let blocks = (0..ranks.count()).map(block);
            let blocks = blocks.map(|it| (Region::row_major(&it.ranges), it.is_first_copy));
            transfer.exchange = Some(Exchange { ranks, blocks: blocks.collect() });
        }
        transfer
    }

    /// Whether all ranks must take part, even those that have failed.
    pub fn is_collective(&self) -> bool {
        self.exchange.is_some()
    }

    /// Fills this process's blocks.
    pub fn read<E>(&self, blocks: &mut [(Region, &mut [u8])], load: Access<E>) -> Result<(), E> {
        let (windows, width, mut buffer) = (self.windows(), self.width, Vec::new());
        let Some(exchange) = &self.exchange else {
            return windows.iter().try_for_each(|window| {
                buffer.resize(window.elements() * width, 0);
                load(&window, &mut buffer)?;
                blocks
                    .iter_mut()
                    .for_each(|(block, to)| copy((&window, &buffer), (block, to), width));
                Ok(())
            });
        };
        let ((block, to), rank, mut outcome) = (&mut blocks[0], exchange.ranks.rank(), Ok(()));
        let (mut sent, mut received) = (Pieces::new(width), Pieces::new(width));
        for round in exchange.rounds(&windows) {
            let own = round[rank].as_ref();
            sent.lay_out(rank, exchange.blocks.iter().map(|(block, _)| own?.overlap(block)));
            received.lay_out(rank, round.iter().map(|window| window.as_ref()?.overlap(block)));
            if let Some(window) = own {
                buffer.resize(window.elements() * width, 0);
                outcome = outcome.and_then(|()| load(window, &mut buffer));
                sent.each(|piece, bytes| copy((window, &buffer), (piece, bytes), width));
                copy((window, &buffer), (block, to), width);
            }
            exchange.trade(&sent, &mut received);
            received.each(|piece, bytes| copy((piece, bytes), (block, to), width));
        }
        outcome
    }

    /// Takes those of this process's blocks that are the first to hold their elements.
    pub fn write<E>(&self, blocks: &[(Region, &[u8])], store: Access<E>) -> Result<(), E> {
        let (windows, width, mut buffer) = (self.windows(), self.width, Vec::new());
        let Some(exchange) = &self.exchange else {
            return windows.iter().take_while(|_| !blocks.is_empty()).try_for_each(|window| {
                buffer.resize(window.elements() * width, 0);
                blocks
                    .iter()
                    .for_each(|(block, from)| copy((block, from), (&window, &mut buffer), width));
                store(&window, &mut buffer)
            });
        };
        let (mut sent, mut received, mut outcome) =
            (Pieces::new(width), Pieces::new(width), Ok(()));
        for round in exchange.rounds(&windows) {
            let rank = exchange.ranks.rank();
            let own = round[rank].as_ref();
            sent.lay_out(
                rank,
                round.iter().map(|window| window.as_ref()?.overlap(&blocks.first()?.0)),
            );
            let holders = exchange.blocks.iter().map(|(block, is_first)| is_first.then_some(block));
            received.lay_out(rank, holders.map(|block| own?.overlap(block?)));
            sent.each(|piece, bytes| copy((&blocks[0].0, blocks[0].1), (piece, bytes), width));
            exchange.trade(&sent, &mut received);
            if let Some(window) = own {
                buffer.resize(window.elements() * width, 0);
                received.each(|piece, bytes| copy((piece, bytes), (window, &mut buffer), width));
                blocks
                    .iter()
                    .for_each(|(block, from)| copy((block, from), (window, &mut buffer), width));
                outcome = outcome.and_then(|()| store(window, &mut buffer));
            }
        }
        outcome
    }

    fn windows(&self) -> Windows<'_> {
        Windows::new(self.header, &self.span, self.width.max(self.header.element.bytes))
    }
}

impl Exchange<'_> {
    /// For each round, each rank's window. A rank's windows follow each other in the file.
    fn rounds(&self, windows: &Windows) -> impl Iterator<Item = Vec<Option<Region>>> {
        let (count, ranks) = (windows.count(), self.blocks.len() as u64);
        let rounds = count.div_ceil(ranks);
        (0..rounds).map(move |round| {
            let indices = (0..ranks).map(|rank| rank * rounds + round);
            indices.map(|index| (index < count).then(|| windows.get(index))).collect()
        })
    }

    fn trade(&self, sent: &Pieces, received: &mut Pieces) {
        self.ranks
            .all_to_all((&sent.bytes, &sent.lengths), (&mut received.bytes, &received.lengths));
    }
}

/// A region for each rank, or none, one after another in a buffer.
struct Pieces {
    width: usize,
    regions: Vec<Option<Region>>,
    lengths: Vec<usize>,
    bytes: Vec<u8>,
}

impl Pieces {
    fn new(width: usize) -> Pieces {
        Pieces { width, regions: Vec::new(), lengths: Vec::new(), bytes: Vec::new() }
    }

    /// A rank copies its `own` piece directly.
    fn lay_out(&mut self, own: usize, regions: impl Iterator<Item = Option<Region>>) {
        self.regions = regions.collect();
        self.regions[own] = None;
        let elements = self.regions.iter().map(|it| it.as_ref().map_or(0, Region::elements));
        self.lengths = elements.map(|count| count * self.width).collect();
        self.bytes.resize(self.lengths.iter().sum(), 0);
    }

    fn each(&mut self, mut visit: impl FnMut(&Region, &mut [u8])) {
        let mut rest = &mut self.bytes[..];
        for (region, &length) in self.regions.iter().zip(&self.lengths) {
            let bytes = rest.split_off_mut(..length).expect("the lengths add up to the buffer's");
            region.as_ref().inspect(|region| visit(region, bytes));
        }
    }
}
