//! Writes arrays as `.npy` files, and their elements into any file.

use crate::Staging;
use crate::draft::write_together;
use crate::header::Header;
use crate::region::Region;
use crate::transfer::Transfer;
use axloom_core::HostTensor;
use axloom_runtime::{Array, Ranks, Result};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Stages an array, with its axes in their memory order.
pub fn save_array(staging: &mut Staging, path: &Path, array: &Array) -> Result<()> {
    let (header, text) = Header::for_array(array.dtype(), &array.shape());
    write_together(array.mesh().ranks(), staging, path, (&text, header.data_bytes()), |file| {
        write_array(file, &header, array)
    })
}

pub fn save_host(staging: &mut Staging, path: &Path, tensor: &HostTensor) -> Result<()> {
    let (header, text) = Header::for_array(tensor.dtype, &tensor.shape);
    write_together(&Ranks::default(), staging, path, (&text, header.data_bytes()), |file| {
        file.write_all_at(&tensor.bytes, header.offset)
    })
}

/// Stores an array's elements where `header` says. All ranks of its mesh call it.
pub fn write_array(file: &File, header: &Header, array: &Array) -> io::Result<()> {
    let (mesh, readable) = (array.mesh(), array.on_host());
    let readable = mesh.ranks().agree("writing an array", readable).map_err(io::Error::other)?;
    let owned = readable.blocks().filter(|(block, _)| block.is_first_copy);
    let owned =
        Vec::from_iter(owned.map(|(block, bytes)| (Region::row_major(&block.ranges), bytes)));
    Transfer::of(header, mesh, array.ty())
        .write(&owned, &mut |window, bytes| file.write_all_at(bytes, header.start_of(window)))
}
