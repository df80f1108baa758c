//! The devices that programs run on.

use crate::call::Calls;
use crate::{Error, Result, Stats};
use axloom_core::MeshShape;
use axloom_runtime::Ranks;
use std::fmt;
use std::sync::Arc;

/// A grid of devices with named axes. It owns their threads, their memory and their loaded code.
///
/// Devices are numbered in row-major order. Clones are the same mesh, and calls from several
/// threads take turns.
///
/// # Under MPI
///
/// With the `mpi` feature each rank is one device. All ranks must make the same meshes and calls,
/// and load, save, reshard and gather the same arrays, in the same order. They then get the same
/// errors too.
#[derive(Clone)]
pub struct Mesh(Arc<MeshState>);

struct MeshState {
    devices: axloom_runtime::Mesh,
    calls: Calls,
}

impl Mesh {
    /// A mesh with these axes and sizes. Under `mpirun` or `srun` its devices are the job's ranks,
    /// and else it is [`Mesh::on_threads`]. It starts MPI if the program hasn't, and then ends it
    /// at exit. If `AXLOOM_BACKEND` is `cuda`, it is `Mesh::on_gpus` instead.
    ///
    /// ```
    /// let mesh = axloom::Mesh::new([("nx", 2), ("ny", 4)])?;
    /// assert_eq!((mesh.devices(), mesh.coordinate(6, "ny")), (8, Some(2)));
    /// # Ok::<(), axloom::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an axis has size 0 or is given twice, or there are too many devices. Under a launcher, if
    /// the job hasn't one rank for each device, or the `mpi` feature is off.
    pub fn new<S: Into<String>>(axes: impl IntoIterator<Item = (S, usize)>) -> Result<Mesh> {
        match is_for_gpus()? {
            #[cfg(feature = "cuda")]
            true => Mesh::on_gpus(axes),
            _ => Mesh::on_ranks(&job()?, axes),
        }
    }

    /// A mesh on NVIDIA GPUs, whose memory holds its arrays. Under `mpirun` or `srun` each rank is
    /// one device on one GPU. Else the devices are spread over the GPUs that the process sees, and
    /// may outnumber them.
    ///
    /// Its calls need a variant with `backend = cuda`, or the `jit` feature.
    ///
    /// # Errors
    /// As for [`Mesh::new`], and if NVIDIA's driver or a GPU is missing, or NCCL for several GPUs.
    #[cfg(feature = "cuda")]
    pub fn on_gpus<S: Into<String>>(axes: impl IntoIterator<Item = (S, usize)>) -> Result<Mesh> {
        Mesh::of(axloom_runtime::Mesh::on_gpus(&job()?, shape(axes)?))
    }

    /// A mesh whose devices are threads of this process. They may outnumber the cores.
    ///
    /// # Errors
    /// If an axis has size 0 or is given twice, or there are too many devices.
    pub fn on_threads<S: Into<String>>(axes: impl IntoIterator<Item = (S, usize)>) -> Result<Mesh> {
        Mesh::on_ranks(&Ranks::default(), axes)
    }

    /// A mesh on the ranks of a communicator, which all call this. Rank `r` is device `r`.
    ///
    /// It works on a duplicate, so the program's own messages are safe, and it calls MPI only from
    /// the threads that call it.
    ///
    /// # Errors
    /// If the axes are malformed or differ between ranks, or there isn't one rank for each device.
    #[cfg(feature = "mpi")]
    pub fn on_communicator<S: Into<String>>(
        communicator: &impl mpi::topology::Communicator,
        axes: impl IntoIterator<Item = (S, usize)>,
    ) -> Result<Mesh> {
        Mesh::on_ranks(&Ranks::of_communicator(communicator).map_err(Error::of)?, axes)
    }

    pub(crate) fn on_ranks<S: Into<String>>(
        ranks: &Ranks,
        axes: impl IntoIterator<Item = (S, usize)>,
    ) -> Result<Mesh> {
        Mesh::of(axloom_runtime::Mesh::on_ranks(ranks, shape(axes)?))
    }

    fn of(devices: axloom_runtime::Result<axloom_runtime::Mesh>) -> Result<Mesh> {
        Ok(Mesh(Arc::new(MeshState {
            devices: devices.map_err(Error::of)?,
            calls: Calls::default(),
        })))
    }

    /// The axes and their sizes, in order.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.shape().axes().iter().map(|(name, size)| (name.as_str(), *size))
    }

    /// The number of devices.
    pub fn devices(&self) -> usize {
        self.shape().devices()
    }

    /// This process's rank, which is the number of its device under MPI, and else 0. Print where it
    /// is 0.
    pub fn rank(&self) -> usize {
        self.runtime().ranks().rank()
    }

    /// A device's position along an axis, if the mesh has both.
    pub fn coordinate(&self, device: usize, axis: &str) -> Option<usize> {
        let axis = self.shape().position(axis).filter(|_| device < self.devices())?;
        Some(self.shape().coordinate(device, axis))
    }

    /// What the latest successful call on this mesh measured, from whichever thread it came.
    pub fn last_stats(&self) -> Option<Stats> {
        self.calls().last_stats()
    }

    pub(crate) fn shape(&self) -> &MeshShape {
        self.runtime().shape()
    }

    pub(crate) fn runtime(&self) -> &axloom_runtime::Mesh {
        &self.0.devices
    }

    pub(crate) fn calls(&self) -> &Calls {
        &self.0.calls
    }
}

fn shape<S: Into<String>>(axes: impl IntoIterator<Item = (S, usize)>) -> Result<MeshShape> {
    let axes = axes.into_iter().map(|(name, size)| (name.into(), size)).collect();
    MeshShape::new(axes).map_err(Error::argument)
}

/// Whether the environment puts [`Mesh::new`] on GPUs.
pub(crate) fn is_for_gpus() -> Result<bool> {
    let why = match &*std::env::var_os("AXLOOM_BACKEND").unwrap_or_default().to_string_lossy() {
        "" | "cpu" => return Ok(false),
        "cuda" if cfg!(feature = "cuda") => return Ok(true),
        "cuda" => "`cuda`, and axloom's `cuda` feature is off".to_owned(),
        other => format!("`{other}`, not `cpu` or `cuda`"),
    };
    Err(Error::argument(format!("AXLOOM_BACKEND is {why}")))
}

/// The ranks that a launcher has started, or else this process alone.
fn job() -> Result<Ranks> {
    if !axloom_runtime::is_launched() {
        #[cfg(feature = "mpi")]
        axloom_runtime::note_idle_tasks();
        return Ok(Ranks::default());
    }
    #[cfg(feature = "mpi")]
    return Ranks::world().map_err(Error::of);
    #[cfg(not(feature = "mpi"))]
    Err(Error::argument(
        "this process is a rank of a job, and axloom's `mpi` feature is off; turn it on, or give \
         each process a mesh of its own with `Mesh::on_threads`",
    ))
}

/// As in `(nx = 2, ny = 4)`.
impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape().fmt(f)
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mesh{self}")
    }
}
