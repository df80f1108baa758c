//! Where a page's snippets run. It looks like a built checkout, and has `axloom` on the path.

use crate::pages::checkout;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};
use tempfile::TempDir;

/// They would build, install or reach other machines, so in a snippet they fail.
const BARRED: [&str; 10] =
    ["apt-get", "cargo", "curl", "git", "pip", "sbatch", "scp", "srun", "ssh", "sudo"];

pub struct Folder {
    folder: TempDir,
    search_path: Vec<PathBuf>,
}

impl Folder {
    pub fn new() -> Folder {
        let test = env::current_exe().unwrap();
        let binaries = test.ancestors().nth(2).unwrap();
        assert!(
            binaries.join("axloom").exists(),
            "add `--test cli`, which builds the command line"
        );
        let folder = tempfile::tempdir().unwrap();
        let inside = |name: &str| folder.path().join(name);
        fs::create_dir_all(inside("target/barred")).unwrap();
        symlink(binaries, inside("target/release")).unwrap();
        for shared in ["benches", "examples", "tests"] {
            symlink(checkout().join(shared), inside(shared)).unwrap();
        }
        for tool in BARRED {
            symlink("/bin/false", inside("target/barred").join(tool)).unwrap();
        }
        // `./x test` puts NumPy and our own package there.
        let python = binaries.with_file_name("python/bin");
        let mut search_path = vec![inside("target/barred"), binaries.to_owned(), python];
        search_path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        Folder { folder, search_path }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// MPI stays on this machine, and nothing runs for ever.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(checkout().join("tests/loopback"));
        command.args(["timeout", "300"]).args(words).current_dir(self.path()).stdin(Stdio::null());
        command.env("PATH", env::join_paths(&self.search_path).unwrap());
        command.env("AXLOOM_CACHE_DIR", self.path().join("target/cache"));
        command
    }

    pub fn has_module(&self, name: &str) -> bool {
        let look =
            "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))";
        self.command(&["python3", "-c", look, name]).output().unwrap().status.success()
    }
}
