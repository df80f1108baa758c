//! Links object files into the shared object that an executable carries.

mod shared_object;
mod system;
mod x86_64;

/// The bytes of a shared object that holds these objects, and needs at most libm.
pub fn link(objects: &[Vec<u8>]) -> Result<Vec<u8>, String> {
    match cfg!(target_arch = "x86_64") {
        true => x86_64::link(objects).map_err(|why| format!("internal error in the linker: {why}")),
        false => system::link(objects),
    }
}
