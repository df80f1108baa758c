//! `axloom doctor`, whose advice on LLVM is also what a build stops with.

use crate::{Folder, finish};
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// The verdict on one subject, with the lines that continue it.
fn finding(report: &str, subject: &str) -> String {
    let mut lines =
        report.lines().skip_while(|line| !line.get(4..).is_some_and(|it| it.starts_with(subject)));
    let first = lines.next().unwrap_or_else(|| panic!("{subject} is not in {report}"));
    lines
        .take_while(|line| line.starts_with(' '))
        .fold(first.to_owned(), |all, line| all + "\n" + line.trim())
}

#[test]
fn back_ends_are_tried_and_only_the_cpu_must_work() {
    let folder = Folder::new();
    let report = folder.succeeds("doctor");
    for subject in ["cpu", "reference", "axloom build", "cache", "cargo build"] {
        assert!(finding(&report, subject).starts_with("ok"), "{report}");
    }
    assert_eq!(finding(&report, "mpi").starts_with("ok"), cfg!(feature = "mpi"), "{report}");

    let mut broken = folder.axloom("doctor");
    let (report, _) = finish(broken.env("PATH", "").env("AXLOOM_CACHE_DIR", "p.axl/cache"), 0);
    assert!(finding(&report, "cpu").starts_with("ok"), "{report}");
    assert!(finding(&report, "mpi").starts_with("NO"), "{report}");
    assert!(finding(&report, "cache").starts_with("NO"), "{report}");
}

#[test]
fn an_unfit_llvm_gets_the_commands_that_mend_it() {
    let folder = Folder::new();
    let install = |name: &str, version: &str| {
        let (path, prefix) = (folder.path(&format!("bin/{name}")), folder.path("my llvm"));
        let script = format!(
            "#!/bin/sh\ncase $1 in --version) echo {version};; --link-static) ;; *) echo '{}';; esac",
            prefix.display()
        );
        fs::create_dir_all(folder.path("bin")).unwrap();
        fs::write(folder.path("script"), script).unwrap();
        fs::set_permissions(folder.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
        // A file that this process has written can't run while another test's child inherits it.
        finish(folder.command("cp", "script").arg(path), 0);
    };
    let advice = || {
        let mut doctor = folder.axloom("doctor");
        doctor.env_clear().env("PATH", folder.path("bin"));
        finding(&String::from_utf8(doctor.output().unwrap().stdout).unwrap(), "cargo build")
    };
    let has =
        |words: &[&str]| assert!(words.iter().all(|it| advice().contains(it)), "{}", advice());
    has(&["`llvm-config` doesn't start", "\nsudo apt-get install g++ ", "=/usr/lib/llvm-22\n"]);
    install("llvm-config", "22.1.0");
    has(&["mlir-c/IR.h is missing", "libmlir-22-dev"]);

    fs::create_dir_all(folder.path("my llvm/mlir-c")).unwrap();
    fs::write(folder.path("my llvm/mlir-c/IR.h"), "").unwrap();
    has(&["ok  cargo build", "22.1.0"]);
    install("llvm-config", "14.0.6");
    install("llvm-config-22", "22.1.0");
    let prefix = folder.path("my llvm");
    let export =
        format!("\nexport MLIR_SYS_220_PREFIX='{0}' TABLEGEN_220_PREFIX='{0}'\n", prefix.display());
    has(&["of version 14.0.6", &export]);
    assert!(!advice().contains("apt-get"));
}
