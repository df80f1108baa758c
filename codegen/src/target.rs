//! The CPUs that code can be compiled for.

use std::env::consts::ARCH;

/// A set of instructions. Code uses those of a level and no others, whatever else its CPU has, so
/// what it needs is known exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Level {
    V1,
    V2,
    V3,
    V4,
    Neon,
}

/// Each level of this architecture, with LLVM's names for the CPUs that reach it and no higher one.
/// The first name is the level's own.
const CPUS: &[(Level, &str)] = if cfg!(target_arch = "x86_64") {
    &[
        (Level::V1, "x86-64 k8 opteron athlon64 amdfam10 nocona core2 penryn bonnell atom btver1"),
        (
            Level::V2,
            "x86-64-v2 nehalem westmere sandybridge ivybridge silvermont goldmont goldmont-plus \
             tremont btver2 bdver1 bdver2 bdver3",
        ),
        (
            Level::V3,
            "x86-64-v3 haswell broadwell skylake alderlake raptorlake meteorlake arrowlake \
             arrowlake-s lunarlake pantherlake gracemont sierraforest grandridge clearwaterforest \
             bdver4 znver1 znver2 znver3",
        ),
        (
            Level::V4,
            "x86-64-v4 skylake-avx512 cascadelake cooperlake cannonlake icelake-client \
             icelake-server tigerlake rocketlake sapphirerapids emeraldrapids graniterapids \
             diamondrapids znver4 znver5",
        ),
    ]
} else if cfg!(target_arch = "aarch64") {
    &[(
        Level::Neon,
        "generic cortex-a53 cortex-a72 cortex-a76 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 \
         apple-m1 apple-m2 apple-m3 apple-m4",
    )]
} else {
    &[]
};

macro_rules! x86_features {
    ($($level:ident: [$($name:tt),*];)*) => {
        /// What each level adds to the one before.
        const X86_FEATURES: &[(Level, &str)] = &[$($((Level::$level, $name),)*)*];

        #[cfg(target_arch = "x86_64")]
        fn host_level() -> Level {
            let levels = [$((Level::$level, $(is_x86_feature_detected!($name))&&*)),*];
            levels.iter().take_while(|(_, has)| *has).last().map_or(Level::V1, |(level, _)| *level)
        }
    };
}

x86_features! {
    V1: ["sse2"];
    V2: ["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"];
    V3: ["avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"];
    V4: ["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"];
}

#[cfg(not(target_arch = "x86_64"))]
fn host_level() -> Level {
    Level::Neon
}

fn cpus() -> impl Iterator<Item = Target> {
    CPUS.iter().flat_map(|&(level, names)| names.split(' ').map(move |cpu| Target { cpu, level }))
}

/// A CPU of the architecture that the compiler runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    cpu: &'static str,
    level: Level,
}

impl Target {
    /// Stands for any GPU while code is built. Its level only grants fused multiply-add.
    #[cfg(feature = "cuda")]
    pub(crate) const GPU: Target = Target { cpu: crate::ir::CHIP, level: Level::V3 };

    /// The CPU that LLVM calls `cpu`, or this machine's for `native`.
    pub fn named(cpu: &str) -> Result<Target, String> {
        if cpu == "native" {
            return Ok(Target::host());
        }
        cpus().find(|target| target.cpu == cpu).ok_or_else(|| {
            let known: Vec<_> = cpus().map(|target| target.cpu).collect();
            format!("unknown CPU `{cpu}`; those of {ARCH} are native, {}", known.join(", "))
        })
    }

    /// This machine's CPU.
    pub fn host() -> Target {
        let (name, level) = (crate::backend::host_cpu(), host_level());
        // A virtual machine may hide some of what its CPU's name promises.
        let named = cpus().find(|target| target.cpu == name && target.level == level);
        named.unwrap_or(Target::generic(level))
    }

    /// What nearly every machine in use can run: x86-64-v3 on x86.
    pub fn portable() -> Target {
        Target::generic(if cfg!(target_arch = "x86_64") { Level::V3 } else { Level::Neon })
    }

    fn generic(level: Level) -> Target {
        cpus().find(|target| target.level == level).unwrap_or(Target { cpu: "generic", level })
    }

    /// LLVM's name for the CPU that the code is tuned for.
    pub fn cpu(&self) -> &'static str {
        self.cpu
    }

    /// The instruction sets that the code may use, as `is_x86_feature_detected!` spells them.
    pub fn features(&self) -> Vec<String> {
        let used = |(level, _): &&(Level, &str)| *level <= self.level && self.level != Level::Neon;
        X86_FEATURES.iter().filter(used).map(|(_, name)| (*name).to_owned()).collect()
    }

    /// LLVM's name for the CPU that has these instructions and no others.
    pub(crate) fn instruction_set(&self) -> &'static str {
        Target::generic(self.level).cpu
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        match self.level {
            Level::V1 | Level::V2 | Level::Neon => 16,
            Level::V3 => 32,
            Level::V4 => 64,
        }
    }

    pub(crate) fn has_fma(&self) -> bool {
        self.level >= Level::V3
    }

    /// Whether it has instructions that convert between `f16` and `f32`.
    pub(crate) fn converts_f16(&self) -> bool {
        self.level >= Level::V3
    }

    /// Whether a multiplication that meets a subnormal number may take a hundred cycles, as Intel's do.
    pub(crate) fn has_slow_subnormals(&self) -> bool {
        matches!(self.level, Level::V3 | Level::V4) && !self.cpu.starts_with("znver")
    }

    /// Whether any load, store or gather takes a mask at next to no cost.
    pub(crate) fn has_masks(&self) -> bool {
        self.level == Level::V4
    }
}
