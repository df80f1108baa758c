//! Run-time checks, and what they say when they fail.

use crate::DType;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// A line of the user's source.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub file: Arc<str>,
    pub line: u32,
}

impl Site {
    /// The file without its folder.
    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What an integer must satisfy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CheckKind {
    /// It lies in `0..size`. `axis` is the name that the user wrote.
    Index { axis: String, size: u64 },
    /// It lies in `lo..=hi`.
    Bounded { lo: i128, hi: i128 },
    /// It lies in `lo..=hi`, so that the indices which are made by adding to it don't overflow.
    Neighbours { lo: i128, hi: i128 },
    /// It isn't zero.
    Divisor,
    /// It isn't negative.
    Exponent,
}

impl CheckKind {
    /// The least and the greatest value that pass, unless the check is for a hole in between.
    pub fn range(&self) -> Option<(i128, i128)> {
        match *self {
            CheckKind::Index { size, .. } => Some((0, i128::from(size) - 1)),
            CheckKind::Bounded { lo, hi } | CheckKind::Neighbours { lo, hi } => Some((lo, hi)),
            CheckKind::Exponent => Some((0, u64::MAX.into())),
            CheckKind::Divisor => None,
        }
    }

    /// The error for a value that fails.
    pub fn message(&self, value: i128, site: &Site) -> String {
        let what = match self {
            CheckKind::Index { axis, size } => {
                format!("index {value} is out of range for axis `{axis}` of size {size}")
            }
            CheckKind::Bounded { lo, hi } => {
                format!(
                    "the value {value} is outside the range {lo}..={hi} that `bounded` promises"
                )
            }
            CheckKind::Neighbours { .. } => format!(
                "index {value}, perhaps from an infinity, is so far from 0 that its neighbours overflow"
            ),
            CheckKind::Divisor => "integer division by zero".to_owned(),
            CheckKind::Exponent => format!("an integer is raised to the negative power {value}"),
        };
        format!("{what}, at {site}")
    }
}

/// A check in a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub kind: CheckKind,
    /// That of the checked value.
    pub dtype: DType,
    pub site: Site,
}
