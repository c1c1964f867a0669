"""Tells whether a folder lies on a disk whose writes all pass this machine's watcher."""

from pathlib import Path

# Any other kind may be a network disk, or a folder that is shared with a virtual machine.
_LOCAL = ("apfs", "bcachefs", "btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")


def is_on_one_local_disk(root: Path) -> bool:
    """False also if another disk is mounted inside it."""
    # Imported here, as only a restore asks.
    import psutil

    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    own = next((kinds[place] for place in (root, *root.parents) if place in kinds), None)
    return own in _LOCAL and not any(root in place.parents for place in kinds)
