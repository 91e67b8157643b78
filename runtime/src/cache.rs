//! Compiled libraries on disk, by a hash of all that made them.
//!
//! An entry is a library, then a hash of its key and that library. So one that is cut short, corrupt or renamed is a
//! miss, and is replaced. An entry appears by a rename, and is read whole before use, so processes need no lock.
//! The cache only saves time: no fault in it is an error.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{cmp, env};

use sha2::{Digest, Sha256};

use crate::system::is_private;

/// The most bytes of all entries. Those that were used longest ago go first.
const CAPACITY: u64 = 256 << 20;

pub(crate) type Hash = [u8; 32];

pub(crate) struct Cache {
    folder: PathBuf,
    capacity: u64,
}

/// A hash of some texts, which tells where each ends.
pub(crate) fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let add = |hasher: Sha256, part: &[u8]| hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}

impl Cache {
    /// The user's cache, if there is a folder for it.
    pub fn of_user() -> Option<Self> {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let root = named.or_else(|| Some(env::home_dir()?.join(".cache")).filter(|path| path.is_absolute()))?;
        Self::open(root.join("fusewright").join("native"), CAPACITY)
    }

    /// Makes the folder if need be. One that another user can write is no cache, since its entries are run.
    fn open(folder: PathBuf, capacity: u64) -> Option<Self> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder).ok()?;
        is_private(&fs::metadata(&folder).ok()?).then_some(Self { folder, capacity })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn get(&self, key: &Hash) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut file = File::open(path.is_file().then_some(path)?).ok()?;
        // The open file is checked too, in case the folder was swapped for another since it was.
        file.metadata().ok().filter(|it| is_private(it) && it.len() <= self.capacity)?;
        let mut library = Vec::new();
        file.read_to_end(&mut library).ok()?;
        let seal = library.split_off(library.len().checked_sub(size_of::<Hash>())?);
        drop(file.set_modified(SystemTime::now()));
        (seal == hash([key, &library[..]])).then_some(library)
    }

    pub fn put(&self, key: &Hash, library: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(library)?;
        draft.write_all(&hash([key, library]))?;
        draft.persist(self.path(key))?;
        self.trim()
    }

    /// Keeps the newest files that fit. The drafts of killed processes count, so in time they go too.
    fn trim(&self) -> io::Result<()> {
        let files = fs::read_dir(&self.folder)?.filter_map(|entry| {
            let (path, file) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
            Some((cmp::Reverse(file.modified().ok()?), file.len(), path))
        });
        let (mut files, mut kept) = (files.collect::<Vec<_>>(), 0);
        files.sort();
        for (_, bytes, path) in files {
            if kept + bytes <= self.capacity {
                kept += bytes;
            } else {
                drop(fs::remove_file(path));
            }
        }
        Ok(())
    }

    fn path(&self, key: &Hash) -> PathBuf {
        self.folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    fn cache(capacity: u64) -> (tempfile::TempDir, Cache) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path().join("cache"), capacity).unwrap();
        (root, cache)
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let ((_root, cache), key) = (cache(1000), [1; 32]);
        cache.put(&key, b"library").unwrap();
        assert_eq!(cache.get(&key).unwrap(), b"library");
        let whole = fs::read(cache.path(&key)).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                fs::write(cache.path(&key), damaged).unwrap();
                assert_eq!(cache.get(&key), None);
            }
        }
    }

    #[test]
    fn an_entry_under_another_key_is_a_miss() {
        let (_root, cache) = cache(1000);
        cache.put(&[1; 32], b"library").unwrap();
        fs::rename(cache.path(&[1; 32]), cache.path(&[2; 32])).unwrap();
        assert_eq!(cache.get(&[2; 32]), None);
    }

    #[test]
    fn what_others_can_write_is_not_used() {
        let ((_root, cache), key) = (cache(1000), [1; 32]);
        cache.put(&key, b"library").unwrap();
        assert_eq!(fs::metadata(cache.folder()).unwrap().permissions().mode() & 0o777, 0o700);
        fs::set_permissions(cache.path(&key), PermissionsExt::from_mode(0o664)).unwrap();
        assert_eq!(cache.get(&key), None);
        fs::set_permissions(cache.folder(), PermissionsExt::from_mode(0o777)).unwrap();
        assert!(Cache::open(cache.folder().to_owned(), 1000).is_none());
    }

    #[test]
    fn the_entry_that_was_used_longest_ago_goes_first() {
        let (_root, cache) = cache(300);
        for key in [1, 2] {
            cache.put(&[key; 32], &[0; 100]).unwrap();
            let then = SystemTime::UNIX_EPOCH + Duration::from_secs(key.into());
            File::open(cache.path(&[key; 32])).unwrap().set_modified(then).unwrap();
        }
        cache.get(&[1; 32]).unwrap();
        cache.put(&[3; 32], &[0; 100]).unwrap();
        assert_eq!([1, 2, 3].map(|key| cache.get(&[key; 32]).is_some()), [true, false, true]);
    }
}
