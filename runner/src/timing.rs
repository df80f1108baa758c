//! Times calls, for `axloom bench` and for built binaries.

use crate::{Inputs, Result, with_status};
use axloom_runtime::{Array, Hooks, Loaded, Stats};
use std::num::NonZeroU32;
use std::time::Instant;

#[derive(serde::Serialize)]
pub struct Timing {
    pub median_seconds: f64,
    pub min_seconds: f64,
    pub max_seconds: f64,
    pub calls: usize,
}

/// The same elements in storage of their own, which a call may take.
fn copy(array: &Array) -> Result<Array> {
    let readable = array.on_host()?;
    let mut blocks = readable.blocks();
    Array::from_blocks(array.mesh(), array.ty().clone(), |_, bytes| {
        bytes.copy_from_slice(blocks.next().expect("both have a block for each device").1);
        Ok(())
    })
}

impl Timing {
    /// With what the last call measured.
    pub fn of_calls(
        loaded: &Loaded,
        inputs: &Inputs,
        repeat: NonZeroU32,
    ) -> Result<(Timing, Stats)> {
        let originals = inputs.arrays(loaded)?;
        let mut stats = Default::default();
        let timing = Timing::of(repeat, || {
            let ports = loaded.plan().params.iter().zip(&originals);
            let arguments =
                ports.map(|(port, it)| if port.donated { copy(it) } else { Ok(it.clone()) });
            let arguments = arguments.collect::<Result<_>>()?;
            loaded.mesh().ranks().agree("timing a call", Ok(()))?;
            let start = Instant::now();
            let outcome =
                loaded.call_with(arguments, &Hooks { is_quiet: true, ..Hooks::default() })?;
            let seconds = start.elapsed().as_secs_f64();
            // The results end here, so the next call gets their storage.
            stats = outcome.stats;
            Ok(seconds)
        })?;
        Ok((timing, stats))
    }

    /// `call` gives its own time. The first call warms up, and doesn't count.
    pub fn of(repeat: NonZeroU32, mut call: impl FnMut() -> Result<f64>) -> Result<Timing> {
        let all = || call().and_then(|_| (0..repeat.get()).map(|_| call()).collect());
        let mut times: Vec<f64> = with_status("timing the calls", None, all)?;
        times.sort_by(f64::total_cmp);
        let calls = times.len();
        let median_seconds = times[(calls - 1) / 2].midpoint(times[calls / 2]);
        Ok(Timing { median_seconds, min_seconds: times[0], max_seconds: times[calls - 1], calls })
    }
}
