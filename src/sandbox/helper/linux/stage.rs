//! The file systems that all commands of a session share. They are mounted in the helper's own
//! folder, which commands cannot see, and each command gets copies in the right places.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::mounts::{self, open_path};
use crate::config::project_key;
use crate::sandbox::helper::Doing;
use crate::sandbox::wire::Setup;

const DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];
const LINKS: &[(&str, &str)] = &[
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// Sessions on one project that can have overlays at the same time.
const LAYER_SETS: usize = 16;

pub struct Stage {
    pub tmp: OwnedFd,
    pub dev: OwnedFd,
    pub shm: OwnedFd,
    /// Covers a hidden folder.
    pub empty: OwnedFd,
    /// Covers a hidden file. On a nodev mount nobody can open it, and programs that look for an
    /// optional file pass over it, as it is not a regular one.
    pub null: OwnedFd,
    /// Covers Maven's settings, as Maven stops if that file is there and unreadable.
    pub no_settings: OwnedFd,
    /// Each real cache, and its overlay.
    pub overlays: Vec<(PathBuf, OwnedFd)>,
    _layers: Option<File>,
}

impl Stage {
    pub fn build(setup: &Setup) -> io::Result<Self> {
        let root = Path::new(&setup.folder).join("stage");
        let tmpfs = |path: &Path, mode| mount_at(path, mounts::create("tmpfs", &[("mode", mode)])?);
        tmpfs(&root, "700").doing("mounting a tmpfs")?;
        fs::DirBuilder::new().mode(0o111).create(root.join("empty"))?;
        fs::write(root.join("settings.xml"), "<settings/>\n")?;

        let dev = root.join("dev");
        let devices = tmpfs(&dev, "755")?;
        for name in DEVICES {
            if let Ok(real) = open_path(CWD, &Path::new("/dev").join(name)) {
                // Read-only, or root could change the mode of the host's own device.
                let device = mounts::copy(real)?;
                mounts::limit(&device, mounts::READ_ONLY)?;
                mounts::attach(device, File::create(dev.join(name))?)?;
            }
        }
        LINKS.iter().try_for_each(|(name, target)| symlink(target, dev.join(name)))?;
        let terminals = mounts::create("devpts", &[("ptmxmode", "666"), ("mode", "620")]);
        mount_at(&dev.join("pts"), terminals.doing("mounting /dev/pts")?)?;
        fs::create_dir(dev.join("shm"))?;

        let layers = claim_layers(Path::new(&setup.layers));
        let overlay = |real: &Path| {
            let name = project_key(real);
            let tree = overlay(real, &layers.as_ref()?.0.join(&name)).ok()?;
            Some((real.to_owned(), mount_at(&root.join(name), tree).ok()?))
        };
        Ok(Self {
            tmp: tmpfs(&root.join("tmp"), "1777")?,
            shm: tmpfs(&root.join("shm"), "1777")?,
            dev: devices,
            empty: open_path(CWD, &root.join("empty"))?,
            null: open_path(CWD, &dev.join("null"))?,
            no_settings: open_path(CWD, &root.join("settings.xml"))?,
            overlays: setup.caches.iter().filter_map(|real| overlay(real.as_ref())).collect(),
            _layers: layers.map(|(_, lock)| lock),
        })
    }
}

fn mount_at(path: &Path, tree: OwnedFd) -> io::Result<OwnedFd> {
    fs::create_dir(path)?;
    mounts::attach(&tree, open_path(CWD, path)?)?;
    Ok(tree)
}

/// Two overlays must not share an upper layer, so each running session locks a set of its own.
fn claim_layers(folder: &Path) -> Option<(PathBuf, File)> {
    (0..LAYER_SETS).find_map(|number| {
        let set = folder.join(number.to_string());
        fs::create_dir_all(&set).ok()?;
        let lock = File::open(&set).ok()?;
        lock.try_lock().ok().map(|()| (set, lock))
    })
}

/// Shows `real`, and keeps every change in `layer`.
fn overlay(real: &Path, layer: &Path) -> io::Result<OwnedFd> {
    let (upper, work) = (layer.join("upper"), layer.join("work"));
    // A volatile overlay, which spares us a sync of the whole disk at the end, leaves a mark there.
    let _ = fs::remove_dir_all(work.join("work/incompat"));
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    // By descriptor, as commas and colons in a path would need escaping.
    let folders = [open_path(CWD, real)?, open_path(CWD, &upper)?, open_path(CWD, &work)?];
    let [lower, upper, work] =
        folders.each_ref().map(|it| format!("/proc/self/fd/{}", it.as_raw_fd()));
    let layers = [("lowerdir", &*lower), ("upperdir", &upper), ("workdir", &work)];
    mounts::create("overlay", &[&layers[..], &[("userxattr", ""), ("volatile", "")]].concat())
}
