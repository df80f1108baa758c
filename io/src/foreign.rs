//! Names the formats that users have and axloom doesn't read.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Why a path that couldn't be opened is unfit, if it is in a known format.
pub fn explain(path: &Path) -> Option<String> {
    let has_extension = |path: &Path, known: &[&str]| {
        let extension = path.extension().and_then(OsStr::to_str);
        extension.is_some_and(|it| known.contains(&&*it.to_lowercase()))
    };
    // A store is a folder, and the path may go on to an array in it, after a slash or a colon.
    let store =
        path.to_str().and_then(|path| path.rsplit_once(':')).map_or(path, |it| it.0.as_ref());
    let is_store = |folder: &Path| {
        let has_index =
            ["zarr.json", ".zarray", ".zgroup"].iter().any(|it| folder.join(it).exists());
        has_index || (has_extension(folder, &["zarr"]) && folder.exists())
    };
    let mut magic = [0; 4];
    let is_file =
        path.is_file() && File::open(path).and_then(|it| it.read_at(&mut magic, 0)).is_ok();
    let (format, library) = match &magic {
        _ if !is_file && store.ancestors().any(is_store) => ("a Zarr store", "zarr"),
        _ if !is_file => return None,
        [b'P', b'K', ..] if has_extension(&path.with_extension(""), &["zarr"]) => {
            ("a Zarr store", "zarr")
        }
        [b'C', b'D', b'F', _] => ("a NetCDF file", "netCDF4"),
        _ if has_extension(path, &["nc", "nc4", "cdf"]) => ("a NetCDF file", "netCDF4"),
        b"\x89HDF" => ("an HDF5 file", "h5py"),
        _ if has_extension(path, &["h5", "hdf5", "hdf", "he5"]) => ("an HDF5 file", "h5py"),
        _ => return None,
    };
    Some(format!(
        "it is {format}, and axloom reads .npy, .npz and safetensors; read the array with {library}, \
         and write it with `numpy.save`"
    ))
}
