//! `.npy` files, of which each rank reads or writes only its own block.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::domain::Split;
use super::grid::RankBlock;
use super::host::to_host;
use super::{Domain, Shard, World};
use crate::io::atomic::DraftFile;
use crate::io::elements::{self, ByteOrder};
use crate::io::fault::{FileFault, reading};
use crate::io::header::Header;
use crate::io::npy;
use crate::{Array, Axes, Element, Result, get_active_device};

impl Domain {
    /// As [`Domain::new`], with the shape of the array in a `.npy` file. Reads only its header.
    ///
    /// See [`Shard::save_npy`] for an example.
    ///
    /// # Errors
    /// Those of [`Domain::new`] and [`io::load_npy_dyn`](crate::io::load_npy_dyn).
    pub fn of_npy(world: &World, path: impl AsRef<Path>, split_axes: impl Axes) -> Result<Self> {
        let header = reading(path.as_ref(), |mut file, size| Header::read(&mut file, size));
        Self::new(world, world.agree("Domain::of_npy", header)?.shape, split_axes)
    }

    /// Has each rank read its own block of a `.npy` file, onto its active device.
    ///
    /// See [`Shard::save_npy`] for an example.
    ///
    /// # Errors
    /// If the file's shape is not the domain's, those of [`io::load_npy`](crate::io::load_npy), and
    /// those of any [collective call](super#collective-calls).
    pub fn load_npy<T: Element>(&self, path: impl AsRef<Path>) -> Result<Shard<T>> {
        let Split { world, grid, block } = self.split();
        let local = reading(path.as_ref(), |mut file, size| {
            let header = Header::read(&mut file, size)?;
            let advice = "load it as the type that it holds, on a device that has it, and `cast`";
            elements::expect(header.dtype, T::DTYPE, advice)?;
            if header.shape != grid.shape {
                return Err(FileFault::format(format_args!(
                    "it has shape {:?}, but the domain has {:?}",
                    header.shape, grid.shape
                )));
            }
            let (axes, first) = (header.file_axes(), file.stream_position()?);
            let stored = |extents: &[usize]| axes.iter().map(|&axis| extents[axis]).collect::<Vec<_>>();
            let block = RankBlock { offset: stored(&block.offset), shape: stored(&block.shape) };
            let fill = |bytes: &mut [u8]| {
                block.stretches(&stored(&grid.shape), T::DTYPE.size()).try_for_each(|(stretch, start)| {
                    file.seek(SeekFrom::Start(first + start as u64))?;
                    file.read_exact(&mut bytes[stretch])
                })
            };
            let (device, encoding) = (get_active_device()?, (T::DTYPE, header.order));
            Ok(Array::of(elements::read("load_npy", &device, encoding, &block.shape, fill)?.permuted(axes)))
        });
        Ok(Shard::new(self, world.agree(format_args!("load_npy of {} to {grid}", T::DTYPE), local)?))
    }
}

impl<T: Element> Shard<T> {
    /// Has each rank write its own block into one `.npy` file, in a folder that all of them reach.
    ///
    /// The file takes the place of an old one only once every block is in it. If an MPI rank is killed
    /// before that, the old file stays and the unfinished one is removed.
    ///
    /// ```
    /// # use fusor::{dist::{Domain, World}, io, prelude::*};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (input, output) = (folder.path().join("in.npy"), folder.path().join("out.npy"));
    /// io::save_npy(&input, &Array::<f32>::eye(5)?)?;
    /// World::local(4, |world| {
    ///     let domain = Domain::of_npy(world, &input, ..)?;
    ///     let a = domain.load_npy::<f32>(&input)?;
    ///     domain.shard(a.local() * 2.0)?.save_npy(&output)
    /// })?;
    /// assert_eq!(io::load_npy::<f32>(&output)?.sum(..)?.item()?, 10.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`io::save_npy`](crate::io::save_npy), and of any
    /// [collective call](super#collective-calls).
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, Split { world, grid, block }) = (path.as_ref(), self.domain().split());
        let call = format!("save_npy of {} from {grid} to {path:?}", T::DTYPE);
        let at_path = |fault: FileFault| fault.at(path);
        // The length comes first and the header last. An NFS client that holds a part of the first
        // page when the file grows writes that page back whole, over what other hosts put there.
        let prepare = || {
            let header = Header::bytes_for(T::DTYPE, &grid.shape)?;
            let len = header.len() + elements::size(T::DTYPE, &grid.shape)?;
            let draft = (world.rank() == 0).then(|| empty_draft(path, len)).transpose()?;
            Ok((header, draft, to_host(&self.local().tensor)?))
        };
        let (header, draft, mut own) = world.agree(&call, prepare().map_err(at_path))?;

        let name = world.broadcast_text(0, &draft.as_ref().map(DraftFile::name).unwrap_or_default())?;
        let _sweeper = draft.is_none().then(|| DraftFile::sweeper(path, &name));
        let mut write = || {
            let mut file = DraftFile::join(path, &name)?;
            let bytes = own.bytes_mut();
            ByteOrder::Little.convert(T::DTYPE, bytes);
            for (stretch, start) in block.stretches(&grid.shape, T::DTYPE.size()) {
                file.seek(SeekFrom::Start((header.len() + start) as u64))?;
                file.write_all(&bytes[stretch])?;
            }
            Ok(file.sync_all()?)
        };
        world.agree(&call, write().map_err(at_path))?;

        let finish = |draft: DraftFile| {
            // Opening it again makes an NFS client drop the pages that it has kept.
            DraftFile::join(path, &name)?.write_all(&header)?;
            draft.commit()
        };
        world.agree(&call, draft.map_or(Ok(()), finish).map_err(at_path))
    }
}

/// A draft of `len` zeros, whose length every host sees.
fn empty_draft(path: &Path, len: usize) -> Result<DraftFile, FileFault> {
    npy::check_replaceable(path)?;
    let draft = DraftFile::beside(path)?;
    draft.file().set_len(len as u64)?;
    draft.file().sync_all()?;
    Ok(draft)
}
