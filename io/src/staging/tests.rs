use super::*;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::Command;

fn save(paths: &[&Path], text: &str) -> Result<(), String> {
    let mut staging = Staging::default();
    paths.iter().for_each(|path| staging.write(path, text.as_bytes()).unwrap());
    staging.commit()
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn a_failed_rename_takes_back_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let [earlier, new, blocked] = ["earlier", "new", "blocked"].map(|it| folder.path().join(it));
    save(&[&earlier], "old").unwrap();
    let mut staging = Staging::default();
    [&earlier, &new, &blocked].iter().for_each(|path| staging.write(path, b"new").unwrap());
    fs::create_dir(&blocked).unwrap();
    assert!(staging.commit().unwrap_err().contains("blocked"));
    assert_eq!(text(&earlier), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_commit_waits_for_the_one_that_holds_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|it| folder.path().join(it));
    let held = FolderLock::take(folder.path());
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| save(&[&first, &second], "later"));
        std::thread::sleep(std::time::Duration::from_millis(100));
        assert!(!first.exists());
        drop(held);
        waiting.join().unwrap().unwrap();
    });
    assert_eq!([text(&first), text(&second)], ["later"; 2]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn links_and_modes_stay() {
    let folder = tempfile::tempdir().unwrap();
    let [link, file, cycle] = ["link", "file", "cycle"].map(|it| folder.path().join(it));
    symlink("file", &link).unwrap();
    save(&[&link], "first").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    save(&[&link], "second").unwrap();
    assert!(link.is_symlink() && text(&file) == "second");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
    symlink("cycle", &cycle).unwrap();
    assert!(Staging::default().create(&cycle).is_err());
}

#[test]
fn pipes_and_descriptors_are_written_to() {
    let folder = tempfile::tempdir().unwrap();
    let [pipe, link, log] = ["pipe", "link", "log"].map(|it| folder.path().join(it));
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| text(&pipe));
        save(&[&pipe], "poured").unwrap();
        assert_eq!(reader.join().unwrap(), "poured");
    });
    assert!(pipe.metadata().unwrap().file_type().is_fifo());

    fs::write(&log, "before ").unwrap();
    let open = File::open(&log).unwrap();
    symlink(format!("/proc/self/fd/{}", open.as_raw_fd()), &link).unwrap();
    fs::remove_file(&log).unwrap();
    save(&[&link], "after").unwrap();
    assert!(link.is_symlink() && text(&link) == "before after");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
