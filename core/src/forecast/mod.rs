//! Predicts what a run of a plan measures.

mod storage;

use crate::geometry::Readers;
use crate::plan::{BufferId, ExchangeId, Plan, Step, TripCount};
use crate::{MeshShape, Platform};
use storage::Ledger;

/// What one exchange moves in a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collective {
    pub runs: u64,
    /// Over all its runs, on the device that gets most from it.
    pub bytes_received: u64,
}

/// The costs of one call. A `while` counts as one iteration, and a branch as its costlier side.
/// The data of a routed exchange are taken to spread evenly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    /// Tensor data from other devices, on the device that gets most.
    pub bytes_received: u64,
    /// Live tensor storage, arguments included, on the fullest device.
    pub peak_bytes: u64,
    /// One for each of the plan's exchanges.
    pub collectives: Vec<Collective>,
    /// The storage on the fullest device at its peak, the largest first: the buffer that it was
    /// last allocated for, and its bytes.
    pub live_at_peak: Vec<(BufferId, u64)>,
    /// For each result, the position of the donated parameter whose storage it ends up in.
    pub reuses: Vec<Option<usize>>,
}

/// Looks at every device, so it is exact. The plan must pass [`Plan::verify`].
pub fn forecast(plan: &Plan) -> Forecast {
    forecast_on(plan, 0..plan.mesh.devices())
}

/// A few devices that stand for all of a mesh.
pub fn sampled_devices(mesh: &MeshShape) -> Vec<usize> {
    // The block rule makes the last block the longest, and an inner one has most neighbours.
    let picks: [fn(usize) -> usize; 5] =
        [|_| 0, |size| 1 % size, |size| size / 2, |size| size.saturating_sub(2), |size| size - 1];
    let axes = mesh.axes();
    let mut devices = picks
        .map(|pick| axes.iter().fold(0, |device, (_, size)| device * size + pick(*size)))
        .to_vec();
    devices.sort_unstable();
    devices.dedup();
    devices
}

/// Exact, but on a mesh so large that a sample of its devices must do.
pub fn forecast_quickly(plan: &Plan) -> Forecast {
    forecast_on(plan, enough_devices(&plan.mesh))
}

fn enough_devices(mesh: &MeshShape) -> Vec<usize> {
    const EXACT_DEVICES: usize = 1024;
    if mesh.devices() <= EXACT_DEVICES {
        (0..mesh.devices()).collect()
    } else {
        sampled_devices(mesh)
    }
}

/// Looks at the given devices alone.
pub(crate) fn forecast_on(plan: &Plan, devices: impl IntoIterator<Item = usize>) -> Forecast {
    let devices: Vec<usize> = devices.into_iter().collect();
    let readers = Readers::new(plan);
    let received =
        |exchange| devices.iter().map(|&device| readers.bytes(exchange, device)).collect();
    let mut traffic = Traffic((0..plan.exchanges.len()).map(received).collect());
    for ragged in plan.steps.iter().flat_map(Step::all).filter_map(Step::as_ragged) {
        let expected = devices.iter().map(|&device| ragged.expected_bytes(plan, device));
        traffic.0[ragged.exchange] = expected.collect();
    }
    let fetches = traffic.fetches(plan, &plan.steps, 1);
    let mut collectives = vec![Collective::default(); plan.exchanges.len()];
    for &(exchange, runs) in &fetches {
        let runs = collectives[exchange].runs.saturating_add(runs);
        collectives[exchange] =
            Collective { runs, bytes_received: traffic.most(&[(exchange, runs)]) };
    }
    let peaks = devices.iter().map(|&device| (peak_bytes(plan, device), device));
    let (peak_bytes, fullest) = peaks.max().unwrap_or_default();
    let ledger = Ledger::after(plan, fullest, Some(peak_bytes), &[]);
    Forecast {
        bytes_received: traffic.most(&fetches),
        peak_bytes,
        collectives,
        reuses: plan.results.iter().map(|port| ledger.donor(port.buffer)).collect(),
        live_at_peak: ledger.snapshot,
    }
}

/// The most live tensor storage on one device, arguments included.
pub fn peak_bytes(plan: &Plan, device: usize) -> u64 {
    Ledger::after(plan, device, None, &[]).peak
}

/// The same, if each exchange holds so much more from its fetch to its release.
pub fn staged_peak_bytes(plan: &Plan, device: usize, staging: &[u64]) -> u64 {
    Ledger::after(plan, device, None, staging).peak
}

/// An estimate for the fullest device: the peak of its tensors and staged messages, and its largest work area.
pub fn total_bytes(plan: &Plan, platform: Platform) -> u64 {
    let readers = Readers::new(plan);
    let staging = (0..plan.exchanges.len()).map(|id| platform.staging_bytes(&readers, id));
    let (staging, steps) =
        (Vec::from_iter(staging), Vec::from_iter(plan.steps.iter().flat_map(Step::all)));
    let peaks =
        enough_devices(&plan.mesh).into_iter().map(|it| staged_peak_bytes(plan, it, &staging));
    let work = sampled_devices(&plan.mesh).into_iter().flat_map(|device| {
        let readers = &readers;
        steps.iter().map(move |step| platform.work_bytes(readers, step, device))
    });
    // A tile's scratch lies beside the work areas of its steps.
    let tiles = plan.tilings.iter().flat_map(|it| &it.outcome).map(|gain| gain.scratch_bytes);
    [peaks.max(), work.max(), tiles.max()].into_iter().flatten().fold(0, u64::saturating_add)
}

/// For each exchange and device, the bytes of one run.
struct Traffic(Vec<Vec<u64>>);

impl Traffic {
    /// The exchanges that some steps run, and how often, if the steps run so many times.
    fn fetches(&self, plan: &Plan, steps: &[Step], times: u64) -> Vec<(ExchangeId, u64)> {
        let mut fetches = Vec::new();
        for step in steps {
            match step {
                Step::Fetch(exchange) => fetches.push((*exchange, times)),
                _ if let Some(ragged) = step.as_ragged() => fetches.push((ragged.exchange, times)),
                _ if let Some((trip_count, body)) = step.as_loop() => {
                    let tally = |condition| plan.tallies.iter().find(|it| it.0 == condition);
                    let times = match trip_count {
                        TripCount::Fixed(trip_count) => times.saturating_mul(trip_count),
                        TripCount::While(condition) if let Some((_, tally)) = tally(condition) => {
                            (times / tally.entries.max(1)).saturating_mul(tally.iterations)
                        }
                        TripCount::While(_) => {
                            times.saturating_mul(Step::expected_rounds(body).unwrap_or(1))
                        }
                    };
                    fetches.extend(self.fetches(plan, body, times));
                }
                Step::Branch { then, otherwise, .. } => {
                    let [then, otherwise] =
                        [then, otherwise].map(|it| self.fetches(plan, it, times));
                    fetches.extend(if self.most(&otherwise) > self.most(&then) {
                        otherwise
                    } else {
                        then
                    });
                }
                _ => {}
            }
        }
        fetches
    }

    /// The bytes of some fetches on the device that gets most.
    fn most(&self, fetches: &[(ExchangeId, u64)]) -> u64 {
        let total = |device: usize| {
            let bytes = fetches.iter().map(|&(id, runs)| self.0[id][device].saturating_mul(runs));
            bytes.fold(0, u64::saturating_add)
        };
        (0..self.0.first().map_or(0, Vec::len)).map(total).max().unwrap_or(0)
    }
}
