//! The commands and their flags.

use axloom::Constant;
use axloom_compiler::{Stage, Target};
use axloom_core::Number;
use axloom_dsl::ConstKind;
use axloom_runner::{Assignment, CallFlags, assignment, count};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use std::num::NonZeroU32;
use std::path::PathBuf;

/// Compiles and runs tensor programs over named axes, on a mesh of devices.
#[derive(Parser)]
#[command(name = "axloom", version)]
pub enum Command {
    /// Run an entry point, from files to files
    Run {
        #[command(flatten)]
        job: JobFlags,
        /// The folder that gets RESULT.npy for each result, or one FILE.safetensors for all
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Time an entry point, without compilation and files
    Bench {
        #[command(flatten)]
        job: JobFlags,
        /// How many calls to time, after one that warms up
        #[arg(long, value_name = "N", default_value = "9", value_parser = count)]
        repeat: NonZeroU32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the plan: its collectives, its memory and its predicted time
    Explain {
        #[command(flatten)]
        job: JobFlags,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Draw the plan, with each step's blocks coloured by device
        #[arg(long, value_name = "FILE.svg")]
        svg: Option<PathBuf>,
        /// Rank the meshes of N devices, and explain the fastest; axes in --mesh keep their sizes
        #[arg(long, value_name = "N", value_parser = count)]
        devices: Option<NonZeroU32>,
        /// Ignored, so that the flags of any `run` can be explained.
        #[arg(long = "out", hide = true)]
        _out: Option<PathBuf>,
    },
    /// Print the program at one stage of the compiler
    Dump {
        #[command(flatten)]
        job: JobFlags,
        /// The stage to print
        #[arg(long, value_name = "NAME", value_parser = stage())]
        stage: Stage,
        #[command(flatten)]
        cpu: CpuFlag,
    },
    /// Compile an entry point into a binary that needs no toolchain
    Build {
        #[command(flatten)]
        job: JobFlags,
        /// Where to put the binary
        #[arg(short, long, value_name = "BINARY")]
        output: PathBuf,
        #[command(flatten)]
        cpu: CpuFlag,
    },
    /// Check a program's syntax, axis names and dtypes
    Check {
        /// The program
        #[arg(value_name = "FILE.axl")]
        file: PathBuf,
    },
    /// Try each back end, and say how to mend what is missing
    Doctor,
}

#[derive(Args)]
pub struct JobFlags {
    /// The program
    #[arg(value_name = "FILE.axl")]
    pub file: PathBuf,
    /// The entry point, if the program has several
    #[arg(long = "fn", value_name = "NAME")]
    pub function: Option<String>,
    /// The sizes of mesh axes; the others have size 1
    #[arg(long, value_name = "a=2,b=4", value_delimiter = ',', value_parser = size)]
    pub mesh: Vec<Assignment<u64>>,
    /// The sizes of tensor axes that no input gives
    #[arg(long = "size", value_name = "x=64,…", value_delimiter = ',', value_parser = size)]
    pub sizes: Vec<Assignment<u64>>,
    /// New values for the program's consts
    #[arg(long = "const", value_name = "N=3,…", value_delimiter = ',', value_parser = constant)]
    pub consts: Vec<Assignment<GivenConstant>>,
    #[command(flatten)]
    pub call: CallFlags,
    /// Bytes a second over the links of all mesh axes, or of each
    #[arg(long, value_name = "1e10|a=1e9,…", value_delimiter = ',', value_parser = bandwidth)]
    pub bandwidth: Vec<(Option<String>, f64)>,
    /// Seconds for a message over the links of all mesh axes, or of each
    #[arg(long, value_name = "2e-6|a=1e-5,…", value_delimiter = ',', value_parser = latency)]
    pub latency: Vec<(Option<String>, f64)>,
    /// The most tensor storage that a device may hold, such as 4e9, 4GB, 4G or 512MiB
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub memory_limit: Option<u64>,
}

/// A value for a `const`, whose kind only the program knows.
#[derive(Clone, Copy)]
pub struct GivenConstant {
    value: Constant,
    /// Its exact value, if that is whole.
    whole: Option<i128>,
}

impl GivenConstant {
    pub fn for_kind(self, kind: Option<ConstKind>) -> Constant {
        self.whole.filter(|_| kind == Some(ConstKind::Int)).map_or(self.value, Constant::Int)
    }
}

#[derive(Args)]
pub struct CpuFlag {
    /// LLVM's name for the CPU, or `native` [default on x86: x86-64-v3]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
}

impl CpuFlag {
    pub fn target(&self) -> Result<Target, String> {
        self.cpu.as_deref().map_or_else(|| Ok(Target::portable()), Target::named)
    }
}

fn stage() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(Stage::ALL.map(|(name, _)| name)).try_map(|name| {
        let known = Stage::ALL.into_iter().find(|(known, _)| *known == name);
        known.map(|(_, stage)| stage).ok_or("no such stage")
    })
}

fn bytes(text: &str) -> Result<u64, String> {
    Number::bytes(text)
        .ok_or_else(|| format!("`{text}` is not a number of bytes, such as 4e9, 4GB or 512MiB"))
}

fn size(text: &str) -> Result<Assignment<u64>, String> {
    let (name, value) = assignment(text)?;
    let size = Number::parse(&value).and_then(|number| number.whole());
    Ok((name, size.ok_or_else(|| format!("`{value}` is not a whole number from 0 to 2^64 - 1"))?))
}

fn constant(text: &str) -> Result<Assignment<GivenConstant>, String> {
    let (name, text) = assignment(text)?;
    let (number, truth) = (Number::parse(&text), text.trim().to_lowercase().parse().ok());
    let value = number.as_ref().and_then(Number::real).map(Constant::Float);
    let value = value.or(truth.map(Constant::Bool));
    let value = value.ok_or_else(|| format!("`{text}` is not a real number, `true` or `false`"))?;
    Ok((name, GivenConstant { value, whole: number.and_then(|number| number.whole()) }))
}

fn bandwidth(text: &str) -> Result<(Option<String>, f64), String> {
    let rate =
        |text: &str| real(text).or(Number::bytes(text.trim_end_matches("/s")).map(|it| it as f64));
    per_axis(text, "a positive number", |text| rate(text).filter(|&value| value > 0.0))
}

fn latency(text: &str) -> Result<(Option<String>, f64), String> {
    per_axis(text, "a number that is 0 or more", |text| real(text).filter(|&value| value >= 0.0))
}

fn real(text: &str) -> Option<f64> {
    Number::parse(text)?.real().filter(|value| value.is_finite())
}

fn per_axis(
    text: &str,
    wanted: &str,
    read: impl Fn(&str) -> Option<f64>,
) -> Result<(Option<String>, f64), String> {
    let named = assignment(text).map(|(axis, value)| (Some(axis), value));
    let (axis, value) = named.unwrap_or((None, text.to_owned()));
    Ok((axis, read(&value).ok_or_else(|| format!("`{value}` is not {wanted}"))?))
}
