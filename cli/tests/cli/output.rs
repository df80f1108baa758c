//! What a running program prints and emits, when it is stopped or can't write; and recomputation.

use super::*;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

const FILM: &str = "mesh a, b;
    #[axis_resources(x = a)]
    #[axis_sizes(x = 50000)]
    pub fn film(frames: i32[]) -> f64[] {
        let mut u = zeros::<f64>(x);
        for i in 0..frames {
            println!(\"frame {i}\");
            emit!(u);
            u += 1.0;
        }
        sum(u, x)
    }";

impl Folder {
    fn with_film() -> Folder {
        let folder = Folder::new();
        fs::write(folder.path("film.axl"), FILM).unwrap();
        folder
    }

    /// How many frames a folder has, which must be whole and have no gaps.
    fn frames_in(&self, out: &str) -> usize {
        let is_frame =
            |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with("u.");
        let count = self.files_in(out).into_iter().filter(is_frame).count();
        for frame in 0..count {
            assert!(
                self.values(&format!("{out}/u.{frame:06}.npy")) == [frame as f64; 50000],
                "{out}: {frame}"
            );
        }
        count
    }
}

#[test]
fn a_run_that_is_stopped_at_any_moment_leaves_only_whole_frames() {
    let folder = Folder::with_film();
    folder.succeeds("build film.axl --mesh a=3 -o film");
    for (nth, signal) in
        [libc::SIGKILL, libc::SIGTERM, libc::SIGINT].repeat(3).into_iter().enumerate()
    {
        let (out, film) = (format!("out{nth}"), folder.path("film"));
        let mut command = folder.command("env", "--default-signal");
        command.arg(film).args(["--in", "frames=2000", "--out", &out]);
        let mut run = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        while !folder.path(&format!("{out}/u.000001.npy")).exists() {
            assert!(run.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_micros(300 + 700 * nth as u64));
        }
        finish(folder.command("sh", "-c").arg(format!("kill -{signal} {}", run.id())), 0);
        assert_eq!(run.wait().unwrap().signal(), Some(signal));
        let frames = folder.frames_in(&out);
        assert!(frames >= 2 && (signal == libc::SIGKILL || frames == folder.files_in(&out).len()));
    }
}

#[test]
fn a_frame_that_cannot_be_written_ends_the_run_and_keeps_the_earlier_ones() {
    let folder = Folder::with_film();
    for backend in ["cpu", "reference"] {
        fs::create_dir_all(folder.path(&format!("{backend}/u.000002.npy/in_the_way"))).unwrap();
        let run = format!(
            "run film.axl --mesh a=2 --in frames=1000000000 --backend {backend} --out {backend}"
        );
        assert_fails(&mut folder.axloom(&run), 1, "u.000002.npy");
        fs::remove_dir_all(folder.path(&format!("{backend}/u.000002.npy"))).unwrap();
        assert_eq!((folder.frames_in(backend), folder.files_in(backend).len()), (2, 2));
    }
}

#[test]
fn the_files_of_a_statement_appear_together_and_older_ones_are_pointed_out() {
    let folder = Folder::new();
    let source = "pub fn f(n: i32[]) -> i32[] { for i in 0..n { emit!(p = i, q = i); } n }";
    fs::write(folder.path("f.axl"), source).unwrap();
    for backend in ["cpu", "reference"] {
        let run =
            |n| folder.axloom(&format!("run f.axl --in n={n} --backend {backend} --out {backend}"));
        fs::create_dir_all(folder.path(&format!("{backend}/q.000002.npy/in_the_way"))).unwrap();
        assert_fails(&mut run(3), 1, "q.000002.npy");
        fs::remove_dir_all(folder.path(&format!("{backend}/q.000002.npy"))).unwrap();
        assert_eq!(folder.files_in(backend).len(), 4);
        assert_eq!(finish(&mut run(2), 0).1, "");
        assert!(finish(&mut run(1), 0).1.contains("p.000001.npy and any frames after it"));
    }
}

#[test]
fn a_benchmark_prints_only_its_times() {
    let printed = Folder::with_film().succeeds("bench film.axl --in frames=2 --repeat 1 --json");
    assert!(printed.starts_with('{') && !printed.contains("frame"), "{printed}");
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_print_once_and_write_each_frame_together() {
    let folder = Folder::with_film();
    let (printed, _) =
        finish(&mut folder.job(3, "exec $0 run film.axl --mesh a=3 --in frames=2 --out o"), 0);
    assert_eq!((printed.as_str(), folder.frames_in("o")), ("frame 0\nframe 1\n", 2));
}

#[test]
fn under_a_memory_limit_a_gradient_recomputes_before_it_is_refused() {
    let folder = Folder::new();
    let source = "#[axis_sizes(x = 1000)]
        pub fn f(rate: f64[]) -> (slope: f64[]) {
            let mut u = sin(index(x) as f64);
            for i in 0..400 { u = sin(roll(u, x = 1) + rate); }
            grad(sum(u, x), rate)
        }";
    fs::write(folder.path("f.axl"), source).unwrap();
    folder.succeeds("run f.axl --in rate=0.01 --out free");
    // It would store 400 copies of 8,000 bytes.
    folder.succeeds("run f.axl --in rate=0.01 --out tight --memory-limit 200000");
    let [free, tight] = ["free", "tight"].map(|it| folder.values(&format!("{it}/slope.npy"))[0]);
    assert!((tight / free - 1.0).abs() < 1e-12, "{tight} for {free}");
    assert!(folder.succeeds("explain f.axl --memory-limit 200000").contains("slots = 16"));
    let words =
        "`#[checkpoint(slots = 1)]` would store less of a loop with static bounds at f.axl:4";
    assert_fails(&mut folder.axloom("explain f.axl --memory-limit 40000"), 1, words);
}

#[test]
fn under_a_memory_limit_repeated_helpers_are_checkpointed() {
    let folder = Folder::new();
    let source = "fn layer(h: f32[n], w: f32[f]) -> f32[n] { sum(tanh(cumsum(sin(h * w), n)), f) }
        fn tower(h: f32[n], w: f32[f], depth: const) -> f32[n] {
            if depth == 0 { h } else { tower(layer(h, w), w, depth - 1) }
        }
        #[axis_sizes(n = 500, f = 500)]
        pub fn f(h: f32[n], w: f32[f]) -> f32[f] { grad(sum(tower(h, w, 12), n), w) }";
    fs::write(folder.path("f.axl"), source).unwrap();
    assert!(folder.succeeds("explain f.axl --memory-limit 6MB").contains("each repeated helper"));
}
