//! The cosine and sine transforms, with SciPy's kinds and scaling.

use serde::{Deserialize, Serialize};

/// `out[k] = scale · Σ weight[j] · in[j] · cos(π (j + a)(k + b) / half_period)`, or the same with a sine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Trig {
    pub sine: bool,
    /// From 1 to 4.
    pub kind: u8,
    pub inverse: bool,
}

impl Trig {
    pub fn name(self) -> &'static str {
        const NAMES: [[&str; 4]; 4] = [
            ["dct1", "dct2", "dct3", "dct4"],
            ["dst1", "dst2", "dst3", "dst4"],
            ["idct1", "idct2", "idct3", "idct4"],
            ["idst1", "idst2", "idst3", "idst4"],
        ];
        NAMES[2 * usize::from(self.inverse) + usize::from(self.sine)][usize::from(self.kind) - 1]
    }

    /// The one whose `a` and `b` are swapped. But for the weights, it is the transpose.
    pub fn partner(self) -> Trig {
        Trig { kind: if matches!(self.kind, 2 | 3) { 5 - self.kind } else { self.kind }, ..self }
    }

    /// The forward transform that it is a multiple of.
    pub fn unscaled(self) -> Trig {
        if self.inverse { Trig { inverse: false, ..self.partner() } } else { self }
    }

    /// `2a` and `2b`.
    pub fn doubled_offsets(self) -> [u64; 2] {
        let whole = 2 * u64::from(self.sine);
        match self.unscaled().kind {
            1 => [whole, whole],
            2 => [1, whole],
            3 => [whole, 1],
            _ => [1, 1],
        }
    }

    /// The fewest points that it takes.
    pub fn least_len(self) -> u64 {
        if (self.kind, self.sine) == (1, false) { 2 } else { 1 }
    }

    pub fn half_period(self, len: u64) -> u64 {
        match (self.kind, self.sine) {
            (1, false) => len - 1,
            (1, true) => len + 1,
            _ => len,
        }
    }

    /// The positions whose weight is 1. That of any other is 2.
    pub fn single_ends(self, len: u64) -> Vec<u64> {
        match (self.unscaled().kind, self.sine) {
            (1, false) => vec![0, len - 1],
            (3, false) => vec![0],
            (3, true) => vec![len - 1],
            _ => Vec::new(),
        }
    }

    pub fn scale(self, len: u64) -> f64 {
        if self.inverse { 0.5 / self.half_period(len) as f64 } else { 1.0 }
    }
}
