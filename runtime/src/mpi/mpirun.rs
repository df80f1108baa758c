//! Ends Open MPI 4's `mpirun` after a timeout, if it doesn't end by itself.
//!
//! Once its ranks have gone, it still waits for its daemon beyond a cut link, until TCP gives up some
//! fifteen minutes later. By then no rank is left to tell it, so a shell stays behind for that.

use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Command, Stdio};

/// It looks each second, so that it can't mistake a later process with the same id.
const SCRIPT: &str =
    r#"for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 1; kill -0 "$0" || exit; done; kill -KILL "$0""#;

/// The `mpirun` that has started this rank, perhaps through scripts, if it is on this host.
fn launcher() -> Option<u32> {
    std::env::var_os("OMPI_COMM_WORLD_SIZE")?;
    let mut process = parent_id();
    loop {
        let binary = std::fs::read_link(format!("/proc/{process}/exe")).ok()?;
        match binary.file_name()?.to_str()? {
            "orterun" => return Some(process),
            // Open MPI 5's `prte` may be shared with other jobs.
            "orted" | "prte" | "prted" => return None,
            _ => {}
        }
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        process = status.lines().find_map(|it| it.strip_prefix("PPid:"))?.trim().parse().ok()?;
    }
}

pub(super) fn end_if_it_lingers() {
    let Some(launcher) = launcher() else { return };
    let mut shell = Command::new("sh");
    // In a group of its own, it outlives the rank.
    shell.args(["-c", SCRIPT, &launcher.to_string()]).process_group(0);
    _ = shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
