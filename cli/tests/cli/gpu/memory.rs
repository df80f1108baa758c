//! What a GPU holds beside its tensors, at sizes for which the emulator does no arithmetic.

use crate::{Folder, assert_fails, finish};
use serde_json::Value;

const FULL: &str = "spectral.axl --size x=2048,y=2048,z=2048";

impl Folder {
    fn explained(&self, words: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("explain {words} --backend cuda --json")))
            .unwrap()
    }
}

fn total(usage: &Value) -> f64 {
    usage["total_bytes"].as_f64().unwrap()
}

#[test]
fn transforms_at_full_size_run_within_their_forecast() {
    let folder = Folder::with_gpus(&[]);
    for (name, width) in [("fft3d", 8.0), ("poisson", 4.0)] {
        for (gpus, mesh) in [(1, "a=1,b=1"), (8, "a=2,b=4")] {
            let forecast =
                total(&folder.explained(&format!("{FULL} --mesh {mesh} --fn donated_{name}")));
            let blocks = forecast / (width * 2048f64.powi(3) / gpus as f64);
            assert!(blocks < 2.3, "{name} on {gpus}: {blocks}");

            let words = format!("{FULL} --mesh {mesh} --fn {name} --stats stats.json");
            finish(&mut folder.dry_run(gpus, (1.02 * forecast) as u64, &words), 0);
            let stats = serde_json::from_slice(&std::fs::read(folder.path("stats.json")).unwrap());
            let share = total(&stats.unwrap()) / forecast;
            assert!((0.95..1.02).contains(&share), "{name} on {gpus}: {share}");
        }
    }
}

#[test]
fn a_run_whose_tensors_alone_would_fit_is_refused_before_it_starts() {
    let (folder, words) = (Folder::with_gpus(&[]), format!("{FULL} --fn fft3d"));
    let peak = folder.explained(&words)["peak_bytes"].as_u64().unwrap() + (64 << 20);
    assert_fails(&mut folder.dry_run(1, peak, &words), 1, "with staging and work areas, need");
    assert!(!folder.journals()[0].contains("cuLaunchKernel"));
    let limited = folder.explained(&format!("{words} --memory-limit {peak}"));
    assert!(limited["warnings"].to_string().contains("a GPU needs about"), "{limited}");
}
