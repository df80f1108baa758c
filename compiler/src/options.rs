//! What the caller tells the planner about the machine.

use axloom_core::MeshShape;
use axloom_passes::{Link, Target};

/// Values for one mesh axis, or with `None` for all that aren't named. The last one holds.
pub type PerAxis = Vec<(Option<String>, f64)>;

/// Whatever is left out takes the back end's default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// In bytes a second.
    pub bandwidth: PerAxis,
    /// In seconds.
    pub latency: PerAxis,
    /// In bytes, on the fullest device.
    pub memory_limit: Option<u64>,
    /// Whether the devices are GPUs.
    pub gpu: bool,
}

impl Options {
    pub(crate) fn for_planner(&self, mesh: &MeshShape) -> Result<axloom_passes::Options, String> {
        check(&self.bandwidth, "bandwidth", 1.0, mesh)?;
        check(&self.latency, "latency", 0.0, mesh)?;
        let usual = if self.gpu { Target::gpu() } else { Target::cpu() };
        let links = mesh.axes().iter().map(|(axis, _)| Link {
            bandwidth: value_for(axis, &self.bandwidth).unwrap_or(usual.default_link.bandwidth),
            latency: value_for(axis, &self.latency).unwrap_or(usual.default_link.latency),
        });
        Ok(axloom_passes::Options {
            target: Target { links: links.collect(), ..usual },
            memory_limit: self.memory_limit,
            ..Default::default()
        })
    }
}

fn value_for(axis: &str, values: &PerAxis) -> Option<f64> {
    let last = |wanted| values.iter().rfind(|(name, _)| name.as_deref() == wanted);
    last(Some(axis)).or(last(None)).map(|(_, value)| *value)
}

fn check(values: &PerAxis, what: &str, least: f64, mesh: &MeshShape) -> Result<(), String> {
    // Sums of costs stay finite below this.
    const MOST: f64 = 1e30;
    for (axis, value) in values {
        if !(least..=MOST).contains(value) {
            return Err(format!(
                "a {what} lies between {least} and {MOST:e}, and {value:?} doesn't"
            ));
        }
        if let Some(axis) = axis.as_ref().filter(|axis| mesh.position(axis).is_none()) {
            return Err(format!("a {what} is given for `{axis}`, which the mesh {mesh} lacks"));
        }
    }
    Ok(())
}
