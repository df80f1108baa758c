//! Steps and buffers in the user's terms, for reports, pictures and traces.

use super::{Buffer, BufferId, Mode, Plan, Site, Step};
use crate::MeshShape;

/// A step that computes, at a glance.
pub struct Summary<'a> {
    /// Such as `fft z` or `matrix product`.
    pub what: String,
    /// Clears and copies have none.
    pub site: Option<&'a Site>,
    pub writes: BufferId,
}

/// Whether a label is a name from the program, rather than words that describe a value.
pub fn is_name(label: &str) -> bool {
    !label.contains(' ')
}

impl Buffer {
    /// Its axes as the program writes them, without the marks that hide them from a mapped helper.
    pub fn written_axes(&self) -> Vec<String> {
        let written = |axis: &String| axis.split('\'').next().unwrap_or(axis).to_owned();
        self.axes.iter().map(written).collect()
    }

    /// As in `f32[x = 8 @ a, y = 3]`.
    pub fn spell(&self, mesh: &MeshShape) -> String {
        format!("{}{}", self.dtype, self.layout.spell(&self.written_axes(), mesh))
    }
}

impl Plan {
    /// The line of a step that computes. A copy has that of the exchange that it reads.
    pub fn site_of<'a>(&'a self, step: &'a Step) -> Option<&'a Site> {
        let read = step.accesses().iter().find_map(|access| access.exchange);
        self.summary(step)?.site.or(read.map(|exchange| &self.exchanges[exchange].site))
    }

    /// `None` for the steps that keep books, exchange or steer.
    pub fn summary<'a>(&self, step: &'a Step) -> Option<Summary<'a>> {
        let (what, site, writes) = match step {
            Step::Clear(buffer) => ("zeros".to_owned(), None, *buffer),
            Step::Copy { target, .. } => ("copy".to_owned(), None, *target),
            Step::Kernel(launch) => {
                let written = launch.accesses.iter().rfind(|access| access.mode != Mode::Read)?;
                let what = match (launch.reductions().next(), written.mode) {
                    (Some((_, reduce_op)), _) => reduce_op.to_string(),
                    (None, Mode::Update) => "scatter".to_owned(),
                    (None, _) => "kernel".to_owned(),
                };
                (what, Some(&launch.site), written.buffer)
            }
            Step::Library(call) => {
                (call.describe(self), Some(&call.site), call.accesses.last()?.buffer)
            }
            Step::Tiled(tiled) if tiled.skew.is_none() => {
                let parts = Vec::from_iter(tiled.body.iter().filter_map(|step| self.summary(step)));
                let what = Vec::from_iter(parts.iter().map(|part| part.what.as_str())).join(", ");
                (what, Some(&tiled.site), parts.last()?.writes)
            }
            _ => return None,
        };
        Some(Summary { what, site, writes })
    }
}
