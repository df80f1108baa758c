//! What `explain` says of a plan. It needs no compiler, so a binary built ahead of time has it too.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

mod ranking;
mod svg;
mod text;

pub use ranking::{Meshes, Refusal};
pub use text::Seconds;

use axloom_core::plan::{AppliedRule, Buffer, Plan, TilingDecision, TilingGain};
use axloom_core::{Collective, Platform, forecast_quickly, total_bytes};
use serde::Serialize;

/// The data that one call moves and stores, predicted or measured.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Usage {
    /// It grows only if a key goes, or changes its meaning.
    pub version: u32,
    pub bytes_received: u64,
    pub peak_bytes: u64,
    pub total_bytes: u64,
    pub collectives: Vec<CollectiveUsage>,
}

/// One exchange, over all its runs in a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CollectiveUsage {
    pub kind: String,
    pub mesh_axes: Vec<String>,
    pub bytes_received: u64,
    pub runs: u64,
    pub predicted_seconds: f64,
    pub value: String,
    /// `FILE:LINE`.
    pub source: String,
    pub reason: String,
}

impl Usage {
    /// `collectives` has one entry for each of the plan's exchanges.
    pub fn new(
        plan: &Plan,
        bytes_received: u64,
        [peak_bytes, total_bytes]: [u64; 2],
        collectives: &[Collective],
    ) -> Usage {
        let described =
            plan.exchanges.iter().zip(collectives).map(|(exchange, moved)| CollectiveUsage {
                kind: exchange.pattern.to_string(),
                mesh_axes: exchange.mesh.iter().map(|&axis| plan.mesh.name(axis).into()).collect(),
                bytes_received: moved.bytes_received,
                runs: moved.runs,
                predicted_seconds: exchange.seconds * moved.runs as f64,
                value: plan.buffers[exchange.buffer].label.clone(),
                source: exchange.site.to_string(),
                reason: exchange.reason.clone(),
            });
        Usage {
            version: 1,
            bytes_received,
            peak_bytes,
            total_bytes,
            collectives: described.collect(),
        }
    }
}

/// A plan, for people as text and for programs as JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub function: String,
    pub mesh: String,
    pub parameters: Vec<Tensor>,
    pub results: Vec<Tensor>,
    pub predicted_seconds: f64,
    #[serde(flatten)]
    pub usage: Usage,
    pub live_at_peak: Vec<LiveValue>,
    pub reuses: Vec<Reuse>,
    pub rules: Vec<Rule>,
    pub tiled: Vec<TiledSteps>,
    pub not_tiled: Vec<UntiledSteps>,
    pub warnings: Vec<String>,
    /// From [`Report::of_best_mesh`]: a report for each mesh that works, the fastest first.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "ranking::summarise")]
    pub ranking: Vec<Report>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_meshes: Vec<Refusal>,
    #[serde(skip)]
    pub plan: Plan,
}

/// A tensor, with its sizes and placement.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tensor {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
}

/// A tensor's storage on the fullest device.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LiveValue {
    #[serde(flatten)]
    pub tensor: Tensor,
    pub bytes: u64,
}

/// A result that ends up in a donated parameter's storage.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reuse {
    pub result: String,
    pub parameter: String,
}

/// A rule of the planner, at a line where it changed the plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rule {
    pub name: String,
    pub source: String,
    pub effect: String,
}

/// Steps that share their passes over memory. The sizes are for one thread of the fullest device.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TiledSteps {
    pub steps: String,
    pub source: String,
    pub tile: Vec<u64>,
    /// The iterations of a loop that a tile goes through at once.
    pub depth: u64,
    pub scratch_bytes: u64,
    /// For one run of them.
    pub predicted_seconds: f64,
    pub untiled_seconds: f64,
}

/// A large loop or chain of steps that makes a pass over memory for each step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UntiledSteps {
    pub steps: String,
    pub source: String,
    pub reason: String,
}

impl Report {
    /// Takes the compiler's estimate for a call, and its warnings.
    pub fn new(
        plan: &Plan,
        platform: Platform,
        predicted_seconds: f64,
        mut warnings: Vec<String>,
    ) -> Report {
        let costs = forecast_quickly(plan);
        let memory = [costs.peak_bytes, total_bytes(plan, platform)];
        let tensor = |name: &str, buffer: &Buffer| Tensor {
            name: name.to_owned(),
            ty: buffer.spell(&plan.mesh),
        };
        let [parameters, results] = [&plan.params, &plan.results].map(|ports| {
            ports.iter().map(|port| tensor(&port.name, &plan.buffers[port.buffer])).collect()
        });
        let live = costs.live_at_peak.iter().map(|&(buffer, bytes)| LiveValue {
            tensor: tensor(&plan.buffers[buffer].label, &plan.buffers[buffer]),
            bytes,
        });
        let reuses = plan.results.iter().zip(&costs.reuses).filter_map(|(result, reused)| {
            let parameter = plan.params[(*reused)?].name.clone();
            Some(Reuse { result: result.name.clone(), parameter })
        });
        for (position, port) in plan.params.iter().enumerate() {
            if port.donated && !costs.reuses.contains(&Some(position)) {
                let name = &port.name;
                warnings.push(format!("`{name}` is donated, but no result reuses its storage"));
            }
        }
        let (mut tiled, mut not_tiled) = (Vec::new(), Vec::new());
        for TilingDecision { steps, site, outcome } in plan.tilings.iter().cloned() {
            let source = site.to_string();
            match outcome {
                Ok(TilingGain { tile, depth, scratch_bytes, seconds, untiled_seconds }) => tiled
                    .push(TiledSteps {
                        steps,
                        source,
                        tile,
                        depth,
                        scratch_bytes,
                        predicted_seconds: seconds,
                        untiled_seconds,
                    }),
                Err(reason) => not_tiled.push(UntiledSteps { steps, source, reason }),
            }
        }
        let rule =
            |AppliedRule { site, name, effect }| Rule { name, source: site.to_string(), effect };
        Report {
            rules: plan.rules.iter().cloned().map(rule).collect(),
            tiled,
            not_tiled,
            function: plan.name.clone(),
            mesh: plan.mesh.to_string(),
            parameters,
            results,
            predicted_seconds,
            usage: Usage::new(plan, costs.bytes_received, memory, &costs.collectives),
            live_at_peak: live.collect(),
            reuses: reuses.collect(),
            warnings,
            ranking: Vec::new(),
            refused_meshes: Vec::new(),
            plan: plan.clone(),
        }
    }

    /// Ranks run the same plan as threads, but stage their messages.
    pub fn on_ranks(mut self) -> Report {
        self.usage.total_bytes = total_bytes(&self.plan, Platform::Ranks);
        self
    }
}
