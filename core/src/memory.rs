//! How much memory the machine has free, so that a refusal comes before the out-of-memory kill.

use std::fs::read_to_string;
use std::path::Path;

/// Smaller requests aren't worth the system calls.
const UNCHECKED_BYTES: u64 = 32 << 20;

/// Where one version of cgroups keeps a group's limit and its usage.
struct Hierarchy {
    /// Its name in `/proc/self/cgroup`, which is also its folder.
    controller: &'static str,
    limit: &'static str,
    /// The lines of `memory.stat` that count what can't be evicted, as cached files can.
    pinned: [&'static str; 2],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy { controller: "", limit: "memory.max", pinned: ["anon ", "shmem "] },
    Hierarchy {
        controller: "memory",
        limit: "memory.limit_in_bytes",
        pinned: ["total_rss ", "total_shmem "],
    },
];

/// The limits of `ulimit -v` and `ulimit -d`, each with the usage that it applies to.
const RESOURCE_LIMITS: [(&str, &str); 2] =
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")];

/// Whether `bytes` more can be filled. Where the system doesn't say, they can.
pub fn has_room(bytes: u64) -> bool {
    bytes < UNCHECKED_BYTES || available().is_none_or(|free| bytes <= free)
}

/// The bytes that this process can still fill, within the machine's memory and every limit on it.
pub fn available() -> Option<u64> {
    available_under(Path::new("/"))
}

fn available_under(root: &Path) -> Option<u64> {
    let kibibytes = |file: &str, label| Some(field(&root.join(file), label)?.saturating_mul(1024));
    let machine = kibibytes("proc/meminfo", "MemAvailable:");
    let groups = HIERARCHIES.iter().filter_map(|hierarchy| hierarchy.available(root));
    let limits = RESOURCE_LIMITS.iter().filter_map(|&(limit, usage)| {
        let limit = field(&root.join("proc/self/limits"), limit)?;
        Some(limit.saturating_sub(kibibytes("proc/self/status", usage)?))
    });
    machine.into_iter().chain(groups).chain(limits).min()
}

impl Hierarchy {
    /// The least that any limited group above this process has left.
    fn available(&self, root: &Path) -> Option<u64> {
        let membership = read_to_string(root.join("proc/self/cgroup")).ok()?;
        let own = membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == self.controller).then_some(path)
        })?;
        // A container sees its own group at the top, and none of the folders on the way to it.
        let left = |group: &Path| {
            let folder = root.join("sys/fs/cgroup").join(self.controller).join(group);
            let limit = field(&folder.join(self.limit), "")?;
            let pinned = self.pinned.map(|label| field(&folder.join("memory.stat"), label));
            Some(limit.saturating_sub(pinned.into_iter().flatten().sum()))
        };
        Path::new(own).ancestors().filter_map(left).min()
    }
}

/// The number after `label`, at the start of a line of a file.
fn field(path: &Path, label: &str) -> Option<u64> {
    let text = read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a machine with 1,024,000 bytes free, which has these files besides.
    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let machine = ("proc/meminfo", "MemTotal: 4000 kB\nMemAvailable:   1000 kB\n");
        for (name, text) in files.iter().chain([&machine]) {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        available_under(root.path())
    }

    #[test]
    fn a_limit_of_cgroups_v2_holds_for_the_groups_below_it() {
        let files = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\nshmem 200\n"),
        ];
        assert_eq!(available_with(&files), Some(3800));
        assert_eq!(available_with(&files[..2]), Some(1_024_000));
    }

    #[test]
    fn a_limit_of_cgroups_v1_holds_on_a_host_and_in_a_container() {
        let membership = ("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/slurm/job\n0::/\n");
        for group in ["sys/fs/cgroup/memory/slurm/job", "sys/fs/cgroup/memory"] {
            let (limit, stat) =
                (format!("{group}/memory.limit_in_bytes"), format!("{group}/memory.stat"));
            let usage = (&stat[..], "rss 7\ntotal_cache 2000\ntotal_rss 900\ntotal_shmem 100\n");
            assert_eq!(available_with(&[membership, (&limit, "5000\n"), usage]), Some(4000));
            let unlimited = (&limit[..], "9223372036854771712\n");
            assert_eq!(available_with(&[membership, unlimited, usage]), Some(1_024_000));
        }
    }

    #[test]
    fn a_limit_on_the_address_space_counts_what_is_mapped() {
        let limits =
            "Max data size  unlimited  unlimited  bytes\nMax address space  9216  20000  bytes";
        let status = "VmSize:\t 5 kB\nVmData:\t 2 kB\n";
        let files = [("proc/self/limits", limits), ("proc/self/status", status)];
        assert_eq!(available_with(&files), Some(4096));
    }
}
