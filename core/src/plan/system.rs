//! The routines for linear systems.

use super::{LibraryCall, Mode, Plan};
use serde::{Deserialize, Serialize};

/// What to do with each system of a batch. Its dimensions are whole, and the others count the systems.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum System {
    /// Takes a matrix, and right sides along its rows. It gives solutions along its columns.
    Solve { rows: usize, columns: usize },
    /// Takes a matrix, and gives the lower factor of its Hermitian part.
    Cholesky { rows: usize, columns: usize },
    /// Takes the lower, the main and the upper diagonal, and right sides.
    Tridiagonal { dim: usize },
}

impl System {
    pub fn name(self) -> &'static str {
        match self {
            System::Solve { .. } => "solve",
            System::Cholesky { .. } => "cholesky",
            System::Tridiagonal { .. } => "tridiagonal",
        }
    }

    /// The dimensions of the rows and of the columns, which may be the same.
    pub fn dims(self) -> [usize; 2] {
        match self {
            System::Solve { rows, columns } | System::Cholesky { rows, columns } => [rows, columns],
            System::Tridiagonal { dim } => [dim; 2],
        }
    }

    pub(super) fn verify(self, plan: &Plan, call: &LibraryCall) -> Result<(), String> {
        let reads = match self {
            System::Cholesky { .. } => 1,
            System::Solve { .. } => 2,
            System::Tridiagonal { .. } => 4,
        };
        let modes = std::iter::repeat_n(Mode::Read, reads).chain([Mode::Write]);
        require!(call.accesses.iter().map(|it| it.mode).eq(modes), "a system has other operands");
        let dtypes = Vec::from_iter(call.accesses.iter().map(|it| plan.buffers[it.buffer].dtype));
        let is_typed = |&own: &crate::DType| own == dtypes[0] && own.is_inexact() && !own.is_half();
        require!(dtypes.iter().all(is_typed), "a system has the dtypes {dtypes:?}");
        let [rows, columns] =
            self.dims().map(|dim| call.domain.get(dim).filter(|it| it.is_whole()));
        require!(rows.is_some() && rows == columns, "a system is split, or is not square");
        Ok(())
    }
}
